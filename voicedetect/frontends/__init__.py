"""Transforms from waveforms to named features."""
