defaults:
  - _self_
  - data: demo

cohort: balanced          # the cohort whose confounds are measured
speakers_per_class: null
folds: 5
split_seed: 0
cache_dir: null
