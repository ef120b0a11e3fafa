# voicedetect train -m ... hydra/launcher=node hydra.launcher.n_jobs=4
# The cores and GPUs of this machine are shared out among the jobs.
defaults:
  - joblib

# Two for each GPU, or without any, one for each core.
n_jobs: ${jobs_at_once:${oc.select:trainer.accelerator,auto}}
batch_size: 1
pre_dispatch: n_jobs
