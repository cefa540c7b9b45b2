"""Files that appear whole, model files, checkpoints and digests."""
