"""A project as a whole: starting one, its presets and defaults, and digests of its code."""
