"""What is built from models and the engine: repeated trials, and the propagation of a fit's uncertainty."""
