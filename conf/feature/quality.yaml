# @package _global_
defaults:
  - /model: logreg

feature:
  name: quality
  _target_: voicedetect.frontends.quality.VoiceQuality
