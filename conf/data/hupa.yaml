name: hupa
_target_: voicedetect.corpora.hupa.HUPA
path: null
task: a
