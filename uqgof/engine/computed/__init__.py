"""The default model test: many kernels' means against the fit's prediction, with a p-value that is computed."""
