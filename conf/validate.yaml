defaults:
  - common
  - test: default
  - _self_
  - preset: null
  - experiment: null

task: validate
train: null
data: null
model_file: null
null_file: null
embedding_file: null
columns: null
key: null
data_key: null
drop_invalid: false
alpha: 0.05
train_weight: null
data_weight: null
expected: null
systematics: {}

hydra:
  help:
    header: |-
      Fit a model to a training sample, and give a verdict: do the data agree with it within its uncertainty?

        uqgof validate train=sim.parquet data=obs.root 'columns=[pt,eta]' output=out

        train=FILE          events to fit: NPY, NPZ, CSV, Parquet, HDF5 or ROOT
        data=FILE           independent events to test; without them, half of the training file is held out
        model_file=FILE     a saved model to test, instead of fitting one
        null_file=FILE      its saved null distribution, or [several,shards], instead of making one
        embedding_file=FILE an encoder from `uqgof embed`, through which the files are read
        columns=[a,b]       the columns to use; by default all
        key=NAME            the tree or array, where a file holds several (data_key: in the data file)
        drop_invalid=true   drop and count rows with NaN, infinity or an empty cell
        model.n_components=auto     components of the Gaussian mixture
        'model.bounds={M:[9,9.7]}'  hard edges; plain ones are found without it
        test.calibration=bootstrap  or gaussian, asymptotic, point
        test.n_toys=N               by default, stop as soon as the answer is clear
        test.kernels.width=W        in the data's units, one or [per,column]; by default from their spread
        test.n_jobs=-1              worker processes; -1 for all cores
        preset=paper        the paper's settings, which suit features of order one
        alpha=0.05          the overall rate of false alarms
        train_weight=NAME   the column that holds the weights (data_weight: in the data file)
        expected=N          how many events the data should hold, or [N,error]
        +systematics.NAME.scale.COLUMN=0.01     or .shift, .up=FILE and .down=FILE, .up_weight=NAME and .down_weight=NAME
