"""Any generator, known only by its output and the size of its training set."""
