"""The figures of the reports. Each function returns a matplotlib Figure."""
