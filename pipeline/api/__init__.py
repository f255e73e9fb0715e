"""The Python interface. Results are DataFrames; bad input raises `UserError`.

A setting that is left out comes from project/defaults.py. torch is loaded with the first model.
"""
