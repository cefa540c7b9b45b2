"""What repeats or carries on a fit: closure, power and the propagation of its uncertainty."""
