"""From a model's row per token to estimates with intervals. Nothing here imports torch."""
