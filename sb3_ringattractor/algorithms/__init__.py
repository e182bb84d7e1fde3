"""Learning rules that SB3 does not have. The package's top level exports each algorithm."""
