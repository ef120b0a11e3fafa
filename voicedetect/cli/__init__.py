"""A file per command, and the glue to Hydra. The only code that prints or exits."""
