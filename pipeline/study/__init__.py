"""Studies: planning their conditions, running them as DVC experiments, and loading the results."""
