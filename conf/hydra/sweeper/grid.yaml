_target_: hydra_plugins.voicedetect_sweeper.GridSweeper
conduct: voicedetect.cli.sweep.launch_all
params: null
max_batch_size: null
show: false  # print each job's config, and run none
jobs: 1  # how many were launched, which each job is told for its progress
