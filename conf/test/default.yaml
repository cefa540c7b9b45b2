calibration: null # `computed`, `bootstrap`, `gaussian`, `asymptotic` or `point`; by default `computed` with a scan, and else the model's own.
kernels:
  n: 500 # The number of kernels.
  width: null # Their width in the data's units, one or one for each column; by default from each column's spread.
  centers: null # Their centres in the data's units; by default they are placed by k-means.
  ridge: 1.0 # The strength of the penalty on the squares of their amplitudes.
  box: 10.0 # The most that one kernel may add to the log-density.
lambda_max: null # The SIGMA paper's cut on the variance of a direction, in the parameters' units; by default a unit-free rule.
scan: null # Also search among narrower kernels; by default on in `validate` and `toys`.
n_toys: null # A fixed number of pseudo-experiments; by default 10 to 40 refits for `computed`, and the others stop as soon as the answer is clear.
max_toys: null # Where they stop if the answer stays significant; by default at 199, or earlier in `validate`.
reference_size: null # The events on which expectations are taken; by default it grows with the model.
n_jobs: -1 # Worker processes. -1 is all cores, or as many as fit into half of the memory; on a GPU it is one.
