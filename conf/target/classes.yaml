# @package _global_
cohort: all
target:
  _target_: voicedetect.protocol.targets.classes.Classes
  column: label       # any column
  classes: null       # selects and groups, as in [healthy,"mass=polyp|cyst"]; by default all
  several: leave_out  # keep takes a recording with several values, if only one class is among them
