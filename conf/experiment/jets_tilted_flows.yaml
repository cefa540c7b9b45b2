# @package _global_
# The closure study of 8 tilted flows on jets.
defaults:
  - override /model: tilted_flows

train: outputs/jets/qcd
key: embeddings
n_train: 30000
n_test: [6000, 30000]
calibrations: [gaussian, asymptotic]
n_fits: 10
n_datasets: 3
test:
  n_toys: 4
