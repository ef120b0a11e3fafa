"""Classifiers, and the views through which they see features."""
