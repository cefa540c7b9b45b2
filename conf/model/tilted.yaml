# A Gaussian mixture times a kernel tilt. Its own options are under `base`.
defaults:
  - gaussian_mixture@base
  - _self_

_target_: uqgof.Tilted
base: {} # The keys of the mixture or the flows, as in `model.base.n_components=32`.
n_kernels: 1000 # The kernels of the tilt. They should outnumber the test's.
width: null # Their width in the data's units, one or one for each column; by default sqrt(D) / 2 spreads in D dimensions.
strength: 3.0 # The size of the tilt's logarithm that is plausible before seeing any event.
ceiling: 50.0 # The most by which the tilt may multiply the density, from 2 to 1,000.
seed: ${seed}
