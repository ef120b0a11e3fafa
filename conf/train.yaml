defaults:
  - _self_
  - data: demo
  - target: pathology
  - feature: wsn  # brings its usual model, unless model= names another
  - augment: null
  - callbacks: null
  - logger: null
  - experiment: null
  - override hydra/output: results
  - override hydra/sweeper: study
  - override hydra/hydra_logging: stderr
  - override hydra/job_logging: stderr

cohort: null              # balanced, balanced_sex, matched or all; balanced unless weighted
weighting: none           # age_sex weights the speakers so that age and sex say nothing
speakers_per_class: null  # draw at most this many
skip_unusable: false      # true leaves out unusable recordings, on the record
folds: 5                  # or site, to test on each site in turn
fold: 0                   # a number; each; or all, for one final detector on everyone
holdout: null             # a share of speakers to test on, in place of folds
seed: 0                   # training
split_seed: 0             # cohort and folds
mp3_kbps: null            # a rate or [a,list]: also test on MP3-compressed audio
try_degradations: null    # find what noise and codecs a detector withstands; by default with augment
objective: null           # the metric that a job returns; balanced_accuracy if a sweeper needs one
reference_ranges: true    # a final detector keeps its cohort's clinical measures, if Praat is installed

threshold:                # one of these sets the operating point, among training speakers
  sensitivity: null
  specificity: null

audio:
  trim: true
  normalize: true
  bandwidth_hz: null      # 8000, or the cohort's Nyquist frequency if that is lower
  low_cut_hz: null        # 60, or 0 for none if normalize is false

finetune:                 # for a front end with parameters, where model.fit has no minibatches
  _target_: voicedetect.training.minibatch.Minibatch
  optimizer: adam
  learning_rate: 0.001
  batch_size: 8
  patience: 3
  validation_share: 0.1
  crop_s: null  # seconds, to train on fresh random crops
trainer:                  # any setting of Lightning's Trainer
  accelerator: auto
  devices: 1
  precision: 32-true
  max_epochs: 100
  enable_progress_bar: false
  enable_model_summary: false
out: outputs
cache_dir: null           # the platform's user cache folder
cache_gb: 20              # beyond this, the features used longest ago are removed
augment: null
callbacks: null
logger: null
table: null               # set by an experiment

hydra:
  output_subdir: null
  callbacks:
    voicedetect:
      _target_: voicedetect.cli.hydra_app.NoteResultsFolder
  help:
    template: |
      usage: voicedetect train [-m] [key=value[,value...]]...

      Trains and tests systems. Commas sweep. fold= takes a number, each, or all for a final detector.

      $APP_CONFIG_GROUPS
      +tune.KEY=[a,b] chooses a setting among each fold's training speakers.

      The settings, with these choices:

      $CONFIG
      --hydra-help lists Hydra's own flags, such as --config-dir.
