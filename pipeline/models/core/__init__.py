"""The model interface and the parts that all models share."""
