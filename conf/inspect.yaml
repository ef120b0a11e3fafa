defaults:
  - _self_
  - data: demo
  - target: pathology
  - override hydra/output: none
  - override hydra/sweeper: grid
  - override hydra/hydra_logging: stderr
  - override hydra/job_logging: stderr

cohort: balanced          # the cohort whose confounds are measured
speakers_per_class: null
folds: 5
split_seed: 0
cache_dir: null

hydra:
  output_subdir: null
  help:
    template: |
      usage: voicedetect inspect data=NAME data.path=PATH [key=value]...

      Shows a corpus, its confounds and all its problems. data= is svd, hupa, voiced, pvqd,
      manifest or demo.

      $CONFIG
