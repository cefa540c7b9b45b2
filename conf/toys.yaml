defaults:
  - common
  - test: default
  - _self_
  - preset: null
  - experiment: null

task: toys
model_file: null
n_test: null
shard: 0
n_shards: 1

hydra:
  help:
    header: |-
      Make a saved model's null distribution, OUTPUT/null.jsonl, for `uqgof validate null_file=...`.

        uqgof toys model_file=qcd/model.safetensors n_test=5e4 test.n_toys=1000 n_shards=4 -m 'shard=range(4)'

        model_file=FILE     a model saved by `uqgof fit` or `uqgof validate`
        n_test=N            events in the data sets to be tested; by default N_train
        test.n_toys=199     in all shards together; the other test.* options are those of validate
        shard=0 n_shards=1  the part that this job makes; a sweep merges its shards
