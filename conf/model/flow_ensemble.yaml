_target_: uqgof.FlowEnsemble
n_members: null # 32, or all of `members`
members: null # flows that are trained already: a model file, a sweep's folder, or a list of them
n_layers: 2
n_bins: 16
n_blocks: 1
width: 32
dropout: 0.0
learning_rate: 0.01
schedule: one_cycle
batch_size: null
max_epochs: 10
patience: 5
toy_pool: 16
checkpoint: ${hydra:runtime.output_dir}/checkpoint
seed: ${seed}
device: ${device}
