# @package _global_
# voicedetect train experiment=wsn_table1 data=svd data.path=DIR
fold: each
speakers_per_class: 300
audio:  # the paper mentions neither
  trim: false
  normalize: false

hydra:
  sweeper:
    params:
      data.task: vowels
      feature.T_ms: 50,100,150,200,250,300,350

table:
  name: wsn_table1
  title: "Reddy et al. (2022), Table I: accuracy (%) by invariance scale T (ms)"
  rows: {data.task: Task}
  across: feature.T_ms
  metrics: [accuracy]
  names: {vowels: Vowels, a: /a/ only, phrase: Sentence}
  figure: {x: feature.T_ms, label: Invariance scale T (ms)}
  published_as: {a: vowels}
  published:
    vowels 50: [72.17]
    vowels 100: [74.04]
    vowels 150: [75.47]
    vowels 200: [75.18]
    vowels 250: [75.33]
    vowels 300: [74.10]
    vowels 350: [74.10]
