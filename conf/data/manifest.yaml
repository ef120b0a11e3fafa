name: manifest
_target_: voicedetect.corpora.manifest.Manifest
path: null
task: null  # a name or [a,list] from the task column; by default all
skip_unlabelled: false
one_recording_per_speaker: false
# Further spellings, as in data.healthy=[0]
healthy: null
pathological: null
female: null
male: null
date_format: null  # such as %d/%m/%Y
tab: null  # of a workbook
# A column's header, if it is not recognised, or false to ignore the column
columns:
  path: null
  speaker: null
  label: null
  sex: null
  age: null
  diagnosis: null
  date: null
  site: null
  task: null
  visit: null
  fold: null
  split: null
  start: null
  end: null
  duration: null
  channel: null
  rater: null
