"""From rows to estimates and paired differences. Never imports torch."""
