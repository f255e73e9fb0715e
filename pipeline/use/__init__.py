"""Putting a trained model to work on new text: scoring it and continuing it."""
