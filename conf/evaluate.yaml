defaults:
  - _self_
  - data: demo

checkpoint: null
same_speakers: null       # whether equal IDs here and in training are the same people
cohort: all               # balanced, balanced_sex, matched or all
speakers_per_class: null
split_seed: 0
skip_unusable: false
mp3_kbps: null            # a rate or [a,list]: also test on MP3-compressed audio
trainer:
  accelerator: auto
out: null                 # a folder of its own under outputs
cache_dir: null
