calibration: null
kernels:
  n: 500
  width: null
  centers: null
  ridge: 1.0
  box: 10.0
lambda_max: null
scan: null
n_toys: null
max_toys: null
reference_size: null
n_jobs: -1
