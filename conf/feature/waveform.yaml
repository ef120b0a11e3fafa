# @package _global_
defaults:
  - /model: cnnnet

feature:
  name: waveform
  _target_: voicedetect.frontends.waveform.Waveform
