"""One module for each kind of file. Each gives an array with its axes, or batches of cells."""
