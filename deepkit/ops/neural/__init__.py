"""The ops that layers are made of: activations, convolution, pooling, attention and losses."""
