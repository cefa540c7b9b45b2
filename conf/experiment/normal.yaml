# @package _global_
# The SIGMA paper's closure study of a normal distribution in one dimension.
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
