# @package _global_
# The closure study of a mixture on embedded QCD jets, which it reads from `outputs/jets/qcd`.
train: outputs/jets/qcd # a folder of .npz files, as experiments/jets.py writes and as the SIGMA paper's authors publish
key: embeddings
model:
  n_components: 64
n_train: 30000
n_test: [600, 3000, 6000, 15000, 30000]
calibrations: [point, gaussian, bootstrap]
n_fits: 30
n_datasets: 2
test:
  n_toys: 2
