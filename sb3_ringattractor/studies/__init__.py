"""Studies of agents × environments × seeds: planning, running, evaluating and storing their runs."""
