# @package _global_
defaults:
  - /model: cnn2d

feature:
  name: mel
  _target_: voicedetect.frontends.spectral.Mel
  window_ms: 25
  hop_ms: 5
  n_fft: 1024  # assumed
  n_mels: 80
