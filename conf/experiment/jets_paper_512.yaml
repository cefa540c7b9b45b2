# @package _global_
# The paper's largest mixture. Each worker needs about 4 GB.
defaults:
  - jets_paper
  - _self_

model:
  n_components: 512
