defaults:
  - study
  - _self_
  - preset: null
  - experiment: null

task: closure

hydra:
  help:
    header: |-
      Measure how far a model can be trusted: the median p-value and the false-alarm rate against N_test.

        uqgof closure train=sim.parquet 'columns=[pt,eta]' n_train=2e4 'n_test=[2e3,2e4,4e4]'
        uqgof closure experiment=toy2d -m model.n_components=16,32,64,128

        n_test=[N,...]      by default from N_train / 100 to 2 N_train
        calibrations=[point,asymptotic,bootstrap]   and gaussian
        experiment=toy2d    or normal: the paper's studies, at a size that suits a laptop
      ${hydra.help.footer}
