# @package _global_
defaults:
  - /model: logreg

feature:
  name: clinical
  _target_: voicedetect.frontends.clinical.Clinical
  measures: [f0_hz, cpps_db, hnr_db, jitter_percent, shimmer_percent, shimmer_db, voiced_percent]
