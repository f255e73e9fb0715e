"""Tasks, which test a model by more than perplexity. docs/extending.md shows how to write one."""
