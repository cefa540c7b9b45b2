# What closure and power share.
defaults:
  - common
  - test: default
  - _self_

train: null
target: null
embedding_file: null
columns: null
key: null
drop_invalid: false
n_train: null
n_test: null
calibrations: null
n_fits: 20
n_datasets: 3
n_refits: null
pooled: true
verdict: false
alpha: 0.05

hydra:
  help:
    footer: |-2
        train=FILE          a pool of events, split anew into training and test events for each fit
        target=toy2d        or normal: a built-in source, instead of a file
        embedding_file=FILE an encoder from `uqgof embed`, through which the files are read
        columns=[a,b]       the columns to use; by default all
        n_train=N           by default half of the pool
        n_fits=20           independent fits
        n_datasets=3        data sets tested against each fit
        pooled=true         one null from the toys of all fits; false: each fit has its own, as in the paper
        verdict=true        study the whole of validate: its scan, the sample comparison and the verdict
        test.n_toys=N       toys for each fit (n_refits: for the bootstrap alone); by default 100 in each null
        model.n_components=auto     components of the Gaussian mixture
        preset=paper        the paper's settings, which suit features of order one
