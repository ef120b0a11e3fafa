name: svd
_target_: voicedetect.corpora.svd.SVD
path: null
task: phrase  # phrase, vowels, a, or a list such as [a,phrase]
table: null  # voice_data.csv, if it is not under path
date_format: null
