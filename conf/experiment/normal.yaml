# @package _global_
# The paper's 1-D example: N(mu, sigma) fitted to a standard normal.
defaults:
  - override /preset: paper

target: normal
model:
  n_components: 1
n_train: 1000
n_test: [100, 1000, 10000, 100000, 1000000]
calibrations: [point, gaussian, bootstrap]
n_fits: 24
n_datasets: 1
test:
  n_toys: 1
