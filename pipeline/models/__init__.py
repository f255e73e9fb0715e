"""One file per kind of model, each with a class named `Model`. `core` holds what they share."""
