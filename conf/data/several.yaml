# @package _global_
# data=several +data@data.corpora.svd=svd data.corpora.svd.path=DIR +data@data.corpora.mine=manifest ...
folds: site  # each corpus is left out in turn
data:
  name: several
  _target_: voicedetect.corpora.several.Several
  corpora: {}
  same_speakers: null  # true if equal speaker IDs in two corpora are one person, false if not
