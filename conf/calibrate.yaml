defaults:
  - _self_
  - data: demo
  - override hydra/output: none
  - override hydra/sweeper: grid
  - override hydra/hydra_logging: stderr
  - override hydra/job_logging: stderr

checkpoint: null
out: null                 # the folder for the new model.ckpt
allow: null               # a module or [a,list] of your own that the checkpoint needs
local: null               # a local encoder's folder, if the checkpoint's private file is not here
same_speakers: null       # whether equal IDs here and in training are the same people
skip_unusable: false

threshold:                # by default midway between the classes, or 0.8 for a class alone
  sensitivity: null
  specificity: null

target:
  column: null            # for classes or a rating, if it has another name here

trainer:
  accelerator: auto

cache_dir: null
cache_gb: 20

hydra:
  output_subdir: null
  help:
    template: |
      usage: voicedetect calibrate CHECKPOINT data=manifest data.path=local.csv out=DIR [key=value]...

      Adapts a detector to another site from a few of its speakers, who may all be healthy.
      Writes DIR/model.ckpt.

      $CONFIG
