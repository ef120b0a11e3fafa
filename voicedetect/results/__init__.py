"""The results folder, and the statistics over its tables."""
