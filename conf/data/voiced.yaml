name: voiced
_target_: voicedetect.corpora.voiced.Voiced
path: null
task: a
