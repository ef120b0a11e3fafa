defaults:
  - _self_
  - data: demo
  - feature: wsn  # brings its usual model, unless model= names another
  - augment: null
  - logger: null
  - experiment: null

cohort: balanced          # balanced, balanced_sex, matched or all
speakers_per_class: null  # draw at most this many
skip_unusable: false      # true leaves out unusable recordings, on the record
folds: 5
fold: 0                   # a number; each; or all, for one final detector on everyone
holdout: null             # a share of speakers to test on, in place of folds
seed: 0                   # training
split_seed: 0             # cohort and folds
mp3_kbps: null            # a rate or [a,list]: also test on MP3-compressed audio
audio:
  trim: true
  normalize: true
  bandwidth_hz: null      # 8000, or the cohort's Nyquist frequency if that is lower
trainer:                  # any setting of Lightning's Trainer
  accelerator: auto
  devices: 1
  precision: 32-true
  max_epochs: 100
  enable_progress_bar: false
  enable_model_summary: false
out: outputs
cache_dir: null           # the platform's user cache folder
augment: null
logger: null
table: null               # set by an experiment
