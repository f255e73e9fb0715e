"""Tables, statistics, figures and pages, all from the per-token rows. Never imports torch."""
