# @package _global_
# The paper's larger flows and wider kernels for its 4-D jets. They are trained as for the toy.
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
