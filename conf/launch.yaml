# What a launcher sees: a job's number in a sweep that has already been planned and checked.
defaults:
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none
  - _self_

job: null

hydra:
  output_subdir: null
  sweep:
    subdir: .
