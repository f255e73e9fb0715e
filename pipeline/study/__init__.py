"""Studies: several conditions, each a DVC experiment, gathered into one report."""
