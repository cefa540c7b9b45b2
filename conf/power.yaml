defaults:
  - study
  - _self_
  - preset: null
  - experiment: null

task: power
signal: null
signal_key: null
shares: null

hydra:
  help:
    header: |-
      Measure what the test would find: the detection rate against the share of signal in the data.

        uqgof power train=qcd.parquet signal=top.parquet 'columns=[mass,tau21]' 'shares=[0.005,0.01,0.02]'

        signal=FILE         events to mix into the data; for the built-in toy2d, a narrow bump by default
        shares=[S,...]      fractions of the data; by default up to 4 sqrt(N_test) events
        n_test=N            by default N_train
        calibrations=[bootstrap]    and gaussian, asymptotic, point
      ${hydra.help.footer}
