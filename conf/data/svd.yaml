name: svd
_target_: voicedetect.corpora.svd.SVD
path: null
task: phrase  # phrase, vowels or a
table: null  # voice_data.csv, if it is not under path
date_format: null
