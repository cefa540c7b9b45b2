"""Files and arrays in, checked events out."""
