# @package _global_
defaults:
  - /model: logreg

feature:
  name: cpps
  _target_: voicedetect.frontends.clinical.Clinical
  measures: [cpps_db]
