"""The test of a family on the very events that it is fitted to, in which every toy is refitted."""
