# @package _global_
defaults:
  - /model: logreg

feature:
  name: fusion
  _target_: voicedetect.frontends.fusion.Fusion
  parts:  # set one to null to leave it out
    scattering:
      _target_: voicedetect.frontends.scattering.Scattering
      T_ms: 250
    mfcc:
      _target_: voicedetect.frontends.spectral.MFCC
      deltas: true
