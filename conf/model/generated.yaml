# Any generator, known only by its output.
_target_: uqgof.GeneratedSample
events: null # the file of generated events
n_train: null # how many real events the generator was trained on
device: ${device}
