defaults:
  - common
  - _self_
  - experiment: null

task: sample
model_file: null
n: 10000
format: csv

hydra:
  help:
    header: |-
      Draw events from a saved model, and write them to OUTPUT/events.FORMAT.

        uqgof sample model_file=qcd/model.safetensors n=1e6 format=parquet output=generated

        model_file=FILE     a model saved by `uqgof fit` or `uqgof validate`
        n=10000             how many events
        format=csv          or npy, npz, parquet, h5, root
