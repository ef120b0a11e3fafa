defaults:
  - /hydra/job_logging/stderr@_here_

# A sweeper says which trial was best. The launchers would only list the jobs again.
loggers:
  hydra_plugins:
    level: INFO
  hydra_plugins.hydra_joblib_launcher:
    level: WARNING
  hydra_plugins.hydra_submitit_launcher:
    level: WARNING
