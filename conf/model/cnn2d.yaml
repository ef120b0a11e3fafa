name: cnn2d
view:
  _target_: voicedetect.models.views.Image
  seconds: 3.0
classifier:
  _target_: voicedetect.models.networks.CNN2D
  filters: [16, 32]  # assumed
  pool: [1, 8]  # assumed: rows, frames
  hidden: [64, 32]  # assumed
  dropout: 0.25
fit:
  _target_: voicedetect.training.minibatch.Minibatch
  optimizer: adam
  learning_rate: 0.001
  batch_size: 32
  patience: 20
  validation_share: 0.1
  crop_s: null  # seconds, to train on fresh random crops
