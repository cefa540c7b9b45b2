# @package _global_
# The SIGMA paper's larger flows for its 4-D jets, trained in the same way, and its kernel width of 0.53.
defaults:
  - paper_flows_2d
  - _self_

model:
  n_layers: 6
  n_bins: 10
  n_blocks: 8
  width: 128

test:
  kernels:
    width: 0.53
