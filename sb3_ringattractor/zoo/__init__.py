"""The interface to the RL Zoo. No other package imports `rl_zoo3`."""
