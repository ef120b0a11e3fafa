# @package _global_
# voicedetect train experiment=wsn_table2 data=svd data.path=DIR
fold: each
audio:  # the paper mentions neither
  trim: false
  normalize: false

hydra:
  sweeper:
    params:
      data.task: vowels,phrase
      feature: waveform,egemaps,is10,wsn

table:
  name: wsn_table2
  title: "Reddy et al. (2022), Table II: systems by task, in % except MCC"
  rows: {data.task: Task, feature.name: System}
  metrics: [sensitivity, precision, f1, accuracy, mcc]
  names:
    {vowels: Vowels, a: /a/ only, phrase: Sentence,
     waveform: CNNnet, egemaps: eGeMAPS, is10: IS10, wsn: Scattering}
  published_as: {a: vowels}
  published:
    vowels waveform: [55.91, 63.96, 59.66, 62.09, 0.28]
    vowels egemaps: [73.47, 67.77, 69.27, 70.49, 0.39]
    vowels is10: [77.07, 70.42, 73.59, 73.52, 0.53]
    vowels wsn: [77.29, 73.99, 75.57, 75.01, 0.57]
    phrase waveform: [55.56, 72.16, 62.78, 67.19, 0.32]
    phrase egemaps: [77.07, 70.42, 73.59, 73.52, 0.47]
    phrase is10: [84.13, 78.52, 81.23, 80.63, 0.61]
    phrase wsn: [81.46, 81.25, 81.34, 81.32, 0.63]
