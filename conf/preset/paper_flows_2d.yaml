# @package _global_
# The SIGMA paper's flows for its 2-D toy, their training, and its kernel width of 0.4 in the data's units.
defaults:
  - override /model: flow_ensemble

model:
  n_layers: 4
  n_bins: 8
  n_blocks: 4
  width: 64
  dropout: 0.2
  learning_rate: 1.0e-5
  schedule: cosine
  batch_size: 512
  max_epochs: 1000
  patience: 10

test:
  calibration: gaussian
  kernels:
    width: 0.4
