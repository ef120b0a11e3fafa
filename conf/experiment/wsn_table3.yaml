# @package _global_
# voicedetect train experiment=wsn_table3 data=svd data.path=DIR
fold: each
holdout: 0.3
mp3_kbps: [8, 16, 32, 64, 96, 128]
audio:  # the paper mentions neither
  trim: false
  normalize: false

hydra:
  sweeper:
    params:
      feature: wsn,is10

table:
  name: wsn_table3
  title: "Reddy et al. (2022), Table III: accuracy (%) on MP3-compressed speech"
  rows: {mp3_kbps: Bit rate (kb/s)}
  across: feature.name
  metrics: [accuracy]
  names: {wsn: Scattering, is10: IS10, None: Uncompressed}
  figure: {x: mp3_kbps, label: Bit rate (kb/s)}
  published:
    8 wsn: [67.23]
    8 is10: [62.38]
    16 wsn: [70.39]
    16 is10: [65.53]
    32 wsn: [74.51]
    32 is10: [71.36]
    64 wsn: [78.89]
    64 is10: [77.67]
    96 wsn: [79.37]
    96 is10: [78.64]
    128 wsn: [79.61]
    128 is10: [79.13]
    None wsn: [80.83]
    None is10: [80.10]
