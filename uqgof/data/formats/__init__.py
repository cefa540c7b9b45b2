"""Each file format, reduced to a `Table`."""
