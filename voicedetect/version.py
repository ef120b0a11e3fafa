"""The package's version, apart from its top module, which every room may then leave alone."""

VERSION = "0.3.0"
