# Ordinary rooms, phones and their codecs. Each effect is applied with this probability, at a value
# drawn from its range. null turns it off.
name: everyday
copies: 2
probability: 0.5
reverb_rt60_s: [0.2, 0.6]
reverb_below_db: [8, 25]
noise_snr_db: [20, 40]
colour_db: [1, 4]
low_cut_hz: [50, 200]
band_limit_hz: [5500, 8000]
mp3_kbps: [32, 64]
aac_kbps: [24, 64]
opus_kbps: [10, 32]
