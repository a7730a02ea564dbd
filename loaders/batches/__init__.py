"""From row numbers to padded arrays, many batches to a NumPy call."""
