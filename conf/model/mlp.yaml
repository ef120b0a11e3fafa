name: mlp
view:
  _target_: voicedetect.models.views.Frames
classifier:
  _target_: voicedetect.models.mlp.MLP
  hidden: 256
fit:
  _target_: voicedetect.training.lbfgs.FullBatch
  max_iterations: 1000
  gradient_tolerance: 1.0e-6
  history: 10  # assumed
  chunk_rows: null  # frames per pass; by default what suits the device
  precondition: true  # false is plain L-BFGS, as in the paper: as accurate, in three times the steps
