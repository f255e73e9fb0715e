"""Scoring a trained model under each protocol, into one row per token."""
