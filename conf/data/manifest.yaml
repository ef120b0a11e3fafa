name: manifest
_target_: voicedetect.corpora.manifest.Manifest
path: null
task: null  # only names the task, for an experiment's table
one_recording_per_speaker: false
# Further spellings, as in data.healthy=[0]
healthy: null
pathological: null
female: null
male: null
date_format: null  # such as %d/%m/%Y
