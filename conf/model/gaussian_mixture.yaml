_target_: uqgof.GaussianMixture
n_components: auto
n_starts: null
tol: null
max_iter: 2000
covariance_floor: null
seed: ${seed}
device: ${device}
