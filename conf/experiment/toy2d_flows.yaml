# @package _global_
# The closure study of the 2-D toy for flow ensembles, with new flows for each fit.
defaults:
  - override /model: flow_ensemble

target: toy2d
n_train: 100000
n_test: [2000, 10000, 20000, 50000, 100000, 200000]
calibrations: [point, gaussian]
n_fits: 10
n_datasets: 5
test:
  n_toys: 10
  kernels:
    width: 0.4
