"""Measures of coreference resolution. No torch."""
