# voicedetect train -m ... hydra/launcher=node hydra.launcher.n_jobs=4
# The cores and GPUs of this machine are shared out among the jobs.
defaults:
  - joblib

n_jobs: -1  # one per core
batch_size: 1
pre_dispatch: n_jobs
