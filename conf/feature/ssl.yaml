# @package _global_
defaults:
  - /model: logreg

feature:
  name: ssl
  _target_: voicedetect.frontends.encoder.Encoder
  encoder: facebook/wav2vec2-base-960h  # a hub name or a folder
  revision: null  # a commit; by default our pinned one, or else what is cached, or else the latest
  layers: [1, 2, 3, 4, 5, 6]
  average_layers: true
  window_s: auto  # fixed windows hide the length of the recording; auto is 0.5 for Whisper, else null
  trainable: false  # true fine-tunes the encoder with the classifier
  learning_rate: 1.0e-5  # of the encoder, if trainable
