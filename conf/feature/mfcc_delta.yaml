# @package _global_
defaults:
  - /model: cnn2d

feature:
  name: mfcc_delta
  _target_: voicedetect.frontends.spectral.MFCC
  window_ms: 25
  hop_ms: 5
  n_fft: 1024  # assumed
  n_mels: 80
  n_mfcc: 13
  deltas: true
