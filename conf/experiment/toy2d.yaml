# @package _global_
# The SIGMA paper's closure study of its 2-D toy, with a pooled null, at a size that suits a laptop.
defaults:
  - override /preset: paper

target: toy2d
n_train: 100000
n_test: [1000, 10000, 20000, 50000, 100000, 200000]
calibrations: [point, gaussian, bootstrap]
n_fits: 10
n_datasets: 2
n_refits: 2
test:
  n_toys: 2
