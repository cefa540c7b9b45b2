# @package _global_
# The same with 512 components, the SIGMA paper's largest mixture. Each worker needs about 4 GB.
defaults:
  - jets_paper
  - _self_

model:
  n_components: 512
