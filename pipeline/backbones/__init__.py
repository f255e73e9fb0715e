"""Backbones, which turn tokens into states. Each has a file, and `core/` has their interface."""
