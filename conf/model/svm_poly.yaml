name: svm_poly
view:
  _target_: voicedetect.models.views.Pooled
  moments: 4  # assumed: mean, SD, skewness, kurtosis
classifier:
  _target_: voicedetect.models.svm.SVM
  kernel: poly
  degree: 2
  coef0: 1.0  # assumed; with 0 the kernel has no linear term
  C: 1.0  # assumed
fit:
  _target_: voicedetect.training.estimator.EstimatorFit
