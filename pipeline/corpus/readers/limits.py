"""How large an input may be. A long novel is about 600,000 words."""

MAX_LINE_CHARACTERS = 50_000_000  # a jsonlines file has a whole document on one line
MAX_DOCUMENT_CHARACTERS = 300_000_000
MAX_DOCUMENT_LINES = 3_000_000  # also the most words, and the most mentions
MAX_OPEN_MENTIONS = 1_000

# What `score` and `next` take.
MAX_TEXT_CHARACTERS = 10_000_000  # of a plain text, a folder of them, or a table
MAX_TABLE_CELLS = 5_000_000
