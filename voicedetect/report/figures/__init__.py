"""Matplotlib figures of results and of signals."""
