"""One file per outside test of a model. docs/extending.md shows how to write one."""
