"""A module per stage of dvc.yaml, each with a function `run`. They run in the project's folder."""
