name: pvqd
_target_: voicedetect.corpora.pvqd.PVQD
path: null
