# @package _global_
defaults:
  - /model: svm_poly

feature:
  name: is10
  _target_: voicedetect.frontends.smile.OpenSmile
  feature_set: IS10
