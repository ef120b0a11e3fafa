"""Hydra's config files, shipped as voicedetect.conf."""
