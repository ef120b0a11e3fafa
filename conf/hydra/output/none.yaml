# @package hydra
# No folders of Hydra's own: each result has its config.yaml.
run:
  dir: .
sweep:
  dir: .
  subdir: .
