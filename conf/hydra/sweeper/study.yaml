defaults:
  - grid

conduct: voicedetect.cli.training.conduct
