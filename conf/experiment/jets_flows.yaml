# @package _global_
# The closure study of 8 flows on those jets.
defaults:
  - override /model: flow_ensemble

train: outputs/jets/qcd
key: embeddings
model:
  n_members: 8
n_train: 30000
n_test: [600, 3000, 6000, 30000]
calibrations: [gaussian]
n_fits: 10
n_datasets: 3
test:
  n_toys: 4
