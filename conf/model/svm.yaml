name: svm
view:
  _target_: voicedetect.models.views.Pooled
  moments: 4  # assumed: mean, SD, skewness, kurtosis
classifier:
  _target_: voicedetect.models.svm.SVM
  kernel: rbf
  C: 1.0
fit:
  _target_: voicedetect.training.estimator.EstimatorFit
