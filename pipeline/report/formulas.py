"""Keeping a spreadsheet from running the text in a CSV file as a formula."""

import re

# This finds where a spreadsheet would start a formula, even if it splits at semicolons or tabs.
# A number, a dash, and a mark by itself are safe.
_FORMULA_START = re.compile(
    r'(?:^|(?<=[;\t]))(?=[\s"]*+[-+=@]\s*+\S)(?![-+]\d[\d.,]*+(e[-+]?\d+)?$|-++$)'
)


def without_formula(text: str) -> str:
    """Return `text` with an apostrophe wherever a spreadsheet would start to run a formula."""
    return _FORMULA_START.sub("'", text)
