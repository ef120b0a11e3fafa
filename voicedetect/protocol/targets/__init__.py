"""What a detector predicts. They import torch only when called, so that reports need none."""
