defaults:
  - grid

conduct: voicedetect.cli.train_sweep.conduct
