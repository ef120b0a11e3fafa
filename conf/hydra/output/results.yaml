# @package hydra
# As `none`, but what a launcher or sweeper writes goes beside the results.
run:
  dir: .
sweep:
  dir: ${out}
  subdir: .
