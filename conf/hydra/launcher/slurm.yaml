# voicedetect train -m ... hydra/launcher=slurm hydra.launcher.partition=NAME
# One task of a job array per fold. For CPU nodes, add hydra.launcher.gpus_per_node=null.
defaults:
  - submitit_slurm

name: voicedetect
timeout_min: 120
cpus_per_task: 4
gpus_per_node: 1
mem_gb: 16
array_parallelism: 32
submitit_folder: ${hydra.sweep.dir}/.launcher/%j
