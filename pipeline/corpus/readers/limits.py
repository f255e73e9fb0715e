"""How large an input may be. A long novel is about 600,000 words."""

MAX_LINE_CHARACTERS = 50_000_000  # a jsonlines file has a whole document on one line
MAX_DOCUMENT_CHARACTERS = 300_000_000
MAX_DOCUMENT_LINES = 3_000_000  # also the most words, and the most mentions
MAX_OPEN_MENTIONS = 1_000
