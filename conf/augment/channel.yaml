# Each effect is applied with this probability, at a value drawn from its range. null turns it off.
name: channel
copies: 1
probability: 0.5
reverb_rt60_s: [0.1, 0.5]
noise_snr_db: [15, 40]
band_limit_hz: [3400, 7500]
gain_db: [-12, 6]
mp3_kbps: [16, 24, 32, 64]
