"""The mixture likelihood for data sets in tension."""
