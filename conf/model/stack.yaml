name: stack
view:
  _target_: voicedetect.models.views.Pooled
  moments: 2
classifier:
  _target_: voicedetect.models.stack.Stack
  penalties: [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30]
  consistency: 2  # above 1, it prefers the blocks on which a recording's augmented copies agree
fit:
  _target_: voicedetect.training.estimator.EstimatorFit
