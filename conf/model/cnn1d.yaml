name: cnn1d
view:
  _target_: voicedetect.models.views.Pooled
  moments: 4  # assumed: mean, SD, skewness, kurtosis
classifier:
  _target_: voicedetect.models.networks.CNN1D
  filters: [8, 16]  # assumed
  hidden: [32]  # assumed
fit:
  _target_: voicedetect.training.minibatch.Minibatch
  optimizer: adam
  learning_rate: 0.001
  batch_size: 32
  patience: 20
  validation_share: 0.1
  crop_s: null  # seconds, to train on fresh random crops
