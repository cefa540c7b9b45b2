# Any generator, known only by its output.
_target_: uqgof.GeneratedSample
events: null # The file of generated events.
n_train: null # How many real events the generator was trained on.
device: ${device}
