name: cnnnet
view:
  _target_: voicedetect.models.views.Segments
  length_ms: 250
  hop_ms: 50  # assumed
classifier:
  _target_: voicedetect.models.networks.CNNnet
  filters: [16, 32, 64]  # assumed
  kernels: [64, 32, 16]  # assumed
  hidden: [256]
  dropout: 0.25  # assumed
fit:
  _target_: voicedetect.training.minibatch.Minibatch  # all assumed
  optimizer: sgd
  learning_rate: 0.01
  batch_size: 200
  patience: 5
  validation_share: 0.1
  crop_s: null  # seconds, to train on fresh random crops
