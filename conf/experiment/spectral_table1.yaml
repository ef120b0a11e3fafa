# @package _global_
# voicedetect train experiment=spectral_table1 data=hupa data.path=DIR
cohort: balanced_sex
folds: 10
fold: each
audio:  # the paper mentions neither
  trim: false
  normalize: false

hydra:
  sweeper:
    params:
      data.task: a
      model: svm,rf,adaboost,dnn,lstm,cnn1d,cnn2d
      feature: mfcc,mfcc_delta,spectrogram,mel

table:
  name: spectral_table1
  title: "Javanmardi et al. (2022), Table 1: classifiers by feature, in %"
  rows: {model.name: Classifier, feature.name: Feature}
  metrics: [accuracy, sensitivity, specificity, f1, eer]
  names:
    {svm: SVM, rf: RF, adaboost: AdaBoost, dnn: DNN, lstm: LSTM, cnn1d: 1-D CNN, cnn2d: 2-D CNN,
     mfcc: Static MFCCs, mfcc_delta: Dynamic MFCCs, spectrogram: Spectrogram, mel: Mel spectrogram}
  published:
    svm mfcc: [72.00, 68, 75, 71, 29.2]
    svm mfcc_delta: [72.00, 75, 68, 72, 29]
    svm spectrogram: [73.50, 69, 77, 72, 26]
    svm mel: [75.00, 71, 78, 74, 25]
    rf mfcc: [68.50, 67, 69, 68, 32.3]
    rf mfcc_delta: [71.00, 69, 72, 70, 27.8]
    rf spectrogram: [74.25, 69, 79, 72, 27.7]
    rf mel: [74.00, 71, 77, 72, 26.4]
    adaboost mfcc: [64.00, 61, 67, 62, 35.5]
    adaboost mfcc_delta: [63.50, 65, 61, 64, 36.5]
    adaboost spectrogram: [68.75, 68, 69, 68, 32]
    adaboost mel: [64.75, 64, 65, 64, 34.5]
    dnn mfcc: [60.50, 81, 39, 67, 37.5]
    dnn mfcc_delta: [63.00, 79, 47, 68, 37.5]
    dnn spectrogram: [72.75, 75, 70, 73, 26.5]
    dnn mel: [69.50, 64, 75, 67, 31]
    lstm mfcc: [65.00, 64, 66, 64, 34]
    lstm mfcc_delta: [69.25, 69, 69, 68, 29.5]
    lstm spectrogram: [70.50, 70, 70, 70, 30]
    lstm mel: [69.25, 60, 78, 66, 29.5]
    cnn1d mfcc: [59.25, 81, 37, 66, 39]
    cnn1d mfcc_delta: [69.00, 72, 65, 69, 33]
    cnn1d spectrogram: [75.75, 78, 73, 76, 23]
    cnn1d mel: [74.50, 70, 78, 73, 23]
    cnn2d mfcc: [78.00, 80, 75, 78, 21.5]
    cnn2d mfcc_delta: [81.00, 77, 85, 79, 17]
    cnn2d spectrogram: [77.75, 80, 75, 78, 22]
    cnn2d mel: [75.25, 75, 75, 75, 23.5]
