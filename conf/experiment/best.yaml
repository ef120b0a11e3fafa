# @package _global_
# voicedetect train experiment=best data=svd data.path=DIR
# Needs the ssl extra, and fetches 1.3 GB of encoders once.
defaults:
  - override /feature: fusion
  - override /model: stack
  - override /augment: everyday

fold: each
weighting: age_sex
feature:
  parts:
    mfcc: null
    quality:
      _target_: voicedetect.frontends.quality.VoiceQuality
    wav2vec2:
      _target_: voicedetect.frontends.encoder.Encoder
      encoder: facebook/wav2vec2-base-960h
      layers: [1, 2, 3]
      average_layers: false
    whisper:
      _target_: voicedetect.frontends.encoder.Encoder
      encoder: openai/whisper-small
      layers: [1, 2, 3, 4, 5]
      average_layers: false
      window_s: 0.5  # heard whole, its position embeddings would give away the duration
