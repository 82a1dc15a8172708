"""The layers that any model may have: dense, activation, dropout, embedding and merging."""
