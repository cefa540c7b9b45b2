_target_: uqgof.GaussianMixture
n_components: auto # The number of components, K. `auto` chooses it from the training sample.
bounds: null # Hard edges, as in `'model.bounds={M:[9,9.7]}'`.
transform: null # Whether to look for edges, heavy tails and skews; by default where K is `auto`.
n_starts: null # The starts that compete before the best is run to the end; by default 48 / K, from 1 to 8.
tol: null # The gain in log-likelihood per event and pass at which EM stops; by default 1e-10 P min(P, 100) for P parameters, and more where K is `auto`.
max_iter: 2000 # The most passes, after which `converged` is false.
covariance_floor: null # A constant added to every variance, in the data's units; by default it adapts to the data.
seed: ${seed}
device: ${device}
