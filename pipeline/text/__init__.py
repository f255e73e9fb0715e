"""A document, and how raw text becomes one: words, sentences, marks and mention rules."""
