"""What a detector predicts: pathology, classes, or one or more ratings."""
