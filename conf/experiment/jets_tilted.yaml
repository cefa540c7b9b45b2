# @package _global_
# The closure study of a tilted mixture on jets, up to ten times its training sample.
defaults:
  - override /model: tilted

train: outputs/jets/qcd
key: embeddings
model:
  base:
    n_components: 64
n_train: 30000
n_test: [6000, 30000, 60000, 300000]
calibrations: [bootstrap, asymptotic]
n_fits: 30
n_datasets: 2
test:
  n_toys: 2
  reference_size: 65536
