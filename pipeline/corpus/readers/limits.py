"""The largest inputs that are read. For comparison, a long novel has about 600,000 words."""

# These limits hold for corpus files.
MAX_LINE_CHARACTERS = 50_000_000  # A jsonlines file has a whole document on one line.
MAX_DOCUMENT_CHARACTERS = 300_000_000
MAX_DOCUMENT_LINES = 3_000_000  # This is also the most words, and the most mentions.
MAX_OPEN_MENTIONS = 1_000  # This many mentions may have begun and not yet ended at one word.

# These limits hold for the plain texts and tables that `score` and `next` take.
MAX_TEXT_CHARACTERS = 10_000_000  # This counts a plain text, a whole folder of them, or a table.
MAX_TABLE_CELLS = 5_000_000
