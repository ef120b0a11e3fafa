# One MP3-compressed copy of each training recording, for detectors that will score such audio.
name: mp3
copies: 1
probability: 1.0
mp3_kbps: [16, 24, 32]
