"""A file becomes a mono waveform at the working rate, trimmed and levelled."""

RATE = 16_000
FULL_BAND_HZ = RATE // 2
