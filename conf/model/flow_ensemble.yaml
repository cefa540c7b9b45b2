_target_: uqgof.FlowEnsemble
n_members: null # The number of flows; by default 32, or all of `members`.
members: null # Flows that are trained already: a model file, a sweep's folder, or a list of them.
n_layers: 2 # Masked autoregressive layers.
n_bins: 16 # The bins of their rational-quadratic splines.
n_blocks: 1 # The residual blocks in each layer.
width: 32 # The width of those blocks.
dropout: 0.0 # The rate of dropout in them.
learning_rate: 0.01 # Adam's highest rate.
schedule: one_cycle # `one_cycle`, or `cosine`, which falls from that rate to a tenth of it.
batch_size: null # The events in a batch; by default 1.6 sqrt(N), for N training events.
max_epochs: 10 # The most epochs. Each member keeps its best one.
patience: 5 # A member stops after this many epochs without a gain.
toy_pool: 16 # Toys are picked from this many times the events of a data set. 0 draws each afresh.
checkpoint: ${hydra:runtime.output_dir}/checkpoint # The folder from which a killed fit resumes; by default `OUTPUT/checkpoint`, and none in Python.
seed: ${seed}
device: ${device}
