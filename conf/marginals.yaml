defaults:
  - common
  - _self_
  - preset: null
  - experiment: null

task: marginals
model_file: null
data: null
embedding_file: null
columns: null
key: null
drop_invalid: false
bins: 40
bands: null
n_toys: 100
n_jobs: -1

hydra:
  help:
    header: |-
      Plot each column of a saved model with its 68% bands, and the ratio of data to it.

        uqgof marginals model_file=qcd/model.safetensors data=obs.root

        model_file=FILE     a model saved by `uqgof fit` or `uqgof validate`
        data=FILE           events to compare with, if any
        embedding_file=FILE an encoder from `uqgof embed`, through which the files are read
        bins=40             for each column
        bands=[gaussian,bootstrap]  the bootstrap band costs n_toys=100 refits
