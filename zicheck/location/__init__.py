"""Where the extra zeros are: in which cells, in which group, and in which entries."""
