# @package _global_
defaults:
  - /model: mlp

feature:
  name: wsn
  _target_: voicedetect.frontends.scattering.Scattering
  T_ms: 250
  Q: [8, 1]
  eps: 1.0e-9  # assumed
  backend: fast  # or kymatio, the stock Scattering1D
