"""The Python interface. Results are DataFrames; bad input raises `UserError`.

A setting that is left out comes from params.yaml: the project's in its folder, else the one
that a new project starts with. torch is loaded only with the first model.
"""
