# @package _global_
# The SIGMA paper's mixture, kernels and cut, which suit features of order one. For its 4-D jets, add `test.kernels.width=0.53`.
model:
  n_components: 64
  n_starts: 1
  tol: 1.0e-6
  covariance_floor: 1.0e-8

test:
  kernels:
    n: 500
    width: 0.4
    ridge: 1.0
    box: 10.0
  lambda_max: 0.008
