"""A cross gives each combination of categories a bin, which it may have to share."""

import numpy as np
from drawing import digit, draw

from deepkit import layers

rows, columns = np.indices((28, 28)).reshape(2, -1) // 4


def mean_ink_by_bin(num_bins):
    """The best that a linear model on the one-hot bins can say of each pixel."""
    bins = layers.HashedCrossing(num_bins)([rows, columns]).numpy()
    means = np.bincount(bins, digit.ravel()) / np.maximum(np.bincount(bins), 1)
    return means[bins].reshape(digit.shape)


crossed = {
    f"mean ink in each bin of\nHashedCrossing({n})": mean_ink_by_bin(n) for n in (1000, 50, 10)
}
draw("crossing", {"input": digit} | crossed, shapes=False)
