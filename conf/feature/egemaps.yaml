# @package _global_
defaults:
  - /model: svm_poly

feature:
  name: egemaps
  _target_: voicedetect.frontends.smile.OpenSmile
  feature_set: eGeMAPSv02
