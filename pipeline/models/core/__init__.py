"""The model interface and the parts that all models share.

Start with language_model.py for the interface, and values.py for the terms and shapes.
"""
