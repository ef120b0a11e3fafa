"""Fixed transforms from waveforms to features, and their cache."""
