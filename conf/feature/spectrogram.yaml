# @package _global_
defaults:
  - /model: cnn2d

feature:
  name: spectrogram
  _target_: voicedetect.frontends.spectral.Spectrogram
  window_ms: 25
  hop_ms: 5
  n_fft: 1024  # assumed
