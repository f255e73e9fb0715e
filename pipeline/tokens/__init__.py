"""Words to a model's tokens and back: whole words, or trained pieces."""
