"""From settings to fitted detectors and tested folds: the Python interface."""
