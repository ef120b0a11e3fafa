defaults:
  - _self_
  - data: demo
  - override hydra/output: none
  - override hydra/sweeper: grid
  - override hydra/hydra_logging: stderr
  - override hydra/job_logging: stderr

checkpoint: null
allow: null               # a module or [a,list] of your own that the checkpoint needs
local: null               # a local encoder's folder, if the checkpoint's private file is not here
same_speakers: null       # whether equal IDs here and in training are the same people
cohort: all               # balanced, balanced_sex, matched or all
speakers_per_class: null
split_seed: 0
skip_unusable: false
mp3_kbps: null            # a rate or [a,list]: also test on MP3-compressed audio
target:
  column: null            # for classes or a rating, if it has another name here

trainer:
  accelerator: auto
out: null                 # a folder of its own under outputs
own_folder: false         # true puts the results in a folder of their own under out, as a sweep does
cache_dir: null
cache_gb: 20

hydra:
  output_subdir: null
  help:
    template: |
      usage: voicedetect evaluate checkpoint=FILE data=NAME data.path=PATH [key=value]...

      Tests a detector on a corpus, without its training speakers. data= is svd, hupa, voiced,
      pvqd, manifest or demo.

      $CONFIG
