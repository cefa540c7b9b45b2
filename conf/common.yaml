# What every task shares. The tasks and `common_settings` are declared in uqgof/cli/schema.py.
defaults:
  - model: gaussian_mixture
  - common_settings
  - _self_
  - override hydra/job_logging: none

hydra:
  run:
    dir: ${output}
  sweep:
    dir: ${output}
    subdir: ${hydra.job.num}
  output_subdir: null # result.json holds the config; Hydra would overwrite an earlier run's copy
  job:
    name: ${task}
  hydra_logging: # Hydra's own lines, and no other library's
    root:
      level: WARNING
    loggers:
      hydra:
        level: INFO
      hydra_plugins:
        level: INFO
  callbacks:
    sweep:
      _target_: uqgof.cli.command.Sweep
