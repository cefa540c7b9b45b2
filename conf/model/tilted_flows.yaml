# An ensemble of 8 flows times a kernel tilt.
defaults:
  - flow_ensemble@base
  - _self_

_target_: uqgof.Tilted
base:
  n_members: 8
n_kernels: 1000
width: null
strength: 3.0
ceiling: 50.0
seed: ${seed}
