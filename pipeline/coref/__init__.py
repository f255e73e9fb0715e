"""The coreference resolver, and the measures of coreference. The latter need no torch."""
