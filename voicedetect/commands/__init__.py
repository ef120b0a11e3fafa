"""Entry points: the only code that knows Hydra, prints, or sets an exit status."""
