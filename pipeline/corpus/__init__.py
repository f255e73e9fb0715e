"""From corpus files to Parquet tables, a vocabulary and arrays of ids. Never imports torch."""
