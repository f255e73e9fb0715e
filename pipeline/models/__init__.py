"""The language models: one file per kind, each with a class named `Model`.

`core` holds what they all share. A file whose name starts with `_` is shared by some of them.
"""
