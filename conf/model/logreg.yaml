name: logreg
view:
  _target_: voicedetect.models.views.Pooled
  moments: 2
classifier:
  _target_: voicedetect.models.linear.LogisticRegression
  C: [0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 1.0]
  inner_folds: 5
fit:
  _target_: voicedetect.training.estimator.EstimatorFit
