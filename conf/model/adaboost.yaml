name: adaboost
view:
  _target_: voicedetect.models.views.Pooled
  moments: 4  # assumed: mean, SD, skewness, kurtosis
classifier:
  _target_: voicedetect.models.trees.AdaBoost
  trees: 50
fit:
  _target_: voicedetect.training.estimator.EstimatorFit
