"""The figures. Each function takes the measures and returns a matplotlib Figure."""
