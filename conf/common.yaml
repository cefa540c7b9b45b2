# What every task shares.
defaults:
  - model: gaussian_mixture
  - _self_
  - override hydra/job_logging: none

seed: 0
device: auto
progress: true
scheduler: null
encoding: utf-8
n_demo: 10000 # events of the built-in toy, where it stands in for a file
output: outputs/${task}/${now:%Y-%m-%d_%H-%M-%S_%f}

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
  help:
    template: |
      ${hydra.help.header}
        seed=0              seed of every random choice
        device=auto         cpu or cuda; auto takes a GPU if there is one
        encoding=utf-8      of text files; Excel may write utf-16 or cp1252
        output=FOLDER       where to write; by default a new folder under outputs/. A killed run resumes in its folder.
        scheduler=ADDRESS   a Dask cluster on which to run the toys and fits, as in tcp://HOST:8786

      Add -m to sweep over comma-separated values, each job in its own folder.
      --cfg job prints all settings, and --hydra-help lists Hydra's own flags.
