defaults:
  - common
  - _self_
  - experiment: null

task: gather
sweep: .
output: ${sweep}

hydra:
  help:
    header: |-
      Gather the finished jobs of a sweep into sweep.csv and sweep.pdf, and merge any shards into null.jsonl.
      A sweep does this by itself unless a job fails.

        uqgof gather sweep=scan

        sweep=FOLDER        the folder that holds a folder for each job
