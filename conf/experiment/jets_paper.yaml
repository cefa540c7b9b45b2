# @package _global_
# The closure study of the mixture on jets at the SIGMA paper's size, with 256 components and its kernel width.
defaults:
  - jets
  - _self_

model:
  n_components: 256
n_train: 100000
n_test: [2000, 10000, 20000, 50000, 100000]
n_fits: 20
test:
  n_toys: 1
  kernels:
    width: 0.53
