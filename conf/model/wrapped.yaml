# A density that another library has trained.
_target_: uqgof.wrap
trained:
  _target_: null # Your function that returns it; further keys, added as in +model.trained.path=FILE, are its arguments.
n_train: null # How many events it was trained on, if they are not given as train=FILE.
known_params: [] # The parameters of a SciPy distribution that were fixed in its fit.
allowance: auto # `auto` profiles the parameters where they are few; `ceiling` always allows the error of the training sample.
device: ${device}
