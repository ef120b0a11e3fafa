# @package _global_
cohort: all
target:
  _target_: voicedetect.protocol.targets.rating.Rating
  column: label  # any column of numbers
  scale: null    # [lowest,highest]; without it, intervals may have no upper end
