"""Any density, corrected by a kernel tilt."""
