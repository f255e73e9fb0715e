"""A model and a text to a row per word, under each protocol; sampling; model folders."""
