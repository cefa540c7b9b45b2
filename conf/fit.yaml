defaults:
  - common
  - _self_
  - preset: null
  - experiment: null

task: fit
train: null
train_weight: null
embedding_file: null
columns: null
key: null
drop_invalid: false

hydra:
  help:
    header: |-
      Fit a model to a training sample, and save it as OUTPUT/model.safetensors.

        uqgof fit train=sim.parquet 'columns=[pt,eta]' model.n_components=32 output=qcd

        train=FILE          events to fit: NPY, NPZ, CSV, Parquet, HDF5 or ROOT
        embedding_file=FILE an encoder from `uqgof embed`, through which the files are read
        columns=[a,b]       the columns to use; by default all
        train_weight=NAME   the column that holds the weights
        key=NAME            the tree or array, where the file holds several
        drop_invalid=true   drop and count rows with NaN, infinity or an empty cell
        model.n_components=auto     components of the Gaussian mixture
        model=flow_ensemble         flows instead; model.members=FOLDER gathers those of a sweep
        preset=paper        the paper's settings, which suit features of order one
