"""Speed and memory, measured as ratios within one process. No stage depends on this."""
