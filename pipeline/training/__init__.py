"""From run settings and encoded documents to a model folder."""
