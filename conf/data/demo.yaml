name: demo
_target_: voicedetect.corpora.demo.Demo
path: null
task: phrase
speakers: 100
seed: 0
