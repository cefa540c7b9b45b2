"""One module for each file format, which opens a file as a `Table`. `uqgof.data.files` lists them by suffix."""
