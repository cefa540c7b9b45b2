# A Gaussian mixture times a kernel tilt. Its own options are under `base`.
defaults:
  - gaussian_mixture@base
  - _self_

_target_: uqgof.Tilted
base: {}
n_kernels: 1000
width: null
strength: 3.0
ceiling: 50.0
seed: ${seed}
