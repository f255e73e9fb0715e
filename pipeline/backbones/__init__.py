"""Tokens to states: one file per backbone. `core/` has their interface."""
