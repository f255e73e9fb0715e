"""What a file looks like, when it is neither a corpus nor prose."""

import mimetypes
import re
from pathlib import Path

from pipeline.base.errors import quoted
from pipeline.corpus.readers.text import binary_type, read_head

# Brackets also mark mentions, as in [[Mary]1 and [John]2]3. So a value must follow them.
_JSON = r'\{\s*"|(\[\s*)+(\{\s*"|"[^"\n]*"\s*(,\s*["\[]|\]\s*([,\]]|$))|[-\d.]+\s*,|\]\s*[,\]])'
_MARKUP = {
    "an RTF document": r"\{\\rtf",
    "HTML or XML": r"<(\?xml|!--|!doctype|(html|meta|p)[\s>]|(\w\w+)[\s>](?s:.*?)</\3>)",
    "JSON without `sentences` and `clusters`": _JSON,
    "LaTeX": r"(%.*\s*)*+\\(documentclass|begin|section|chapter)\b",
    "subtitles": r"WEBVTT|\d+\n\d\d:\d\d:\d\d[,.]\d+ -->",
    "a Praat TextGrid": r'File type = "ooTextFile',
    "a CHAT transcript": r"@(UTF8|Begin)\s",
    "a CoNLL-2003 named-entity file": r"-DOCSTART-",
    "a treebank in brackets": r"\(\s*(ROOT|TOP)?\s*\((S|NP)\b",
    "brat's standoff annotation": r"T\d+\t\S+ \d+ \d+",
    "a Git LFS pointer": r"version \S+git-lfs",
}
_BOOKNLP = re.compile(r"COREF\tstart_token|paragraph_ID\tsentence_ID")
_BINARY_NAMES = {
    "wordprocessingml": "a Word document (.docx)",
    "opendocument.text": "an OpenDocument text (.odt)",
    "pdf": "a PDF",
}


def describe_binary(path: Path, mime_type: str) -> str:
    if "octet-stream" in mime_type:
        return "binary data, since it holds NUL characters"
    names = [name for part, name in _BINARY_NAMES.items() if part in mime_type]
    suffix = mimetypes.guess_extension(mime_type)
    return names[0] if names else f"a {quoted(suffix or path.suffix or 'binary')} file"


def markup_of(path: Path) -> str | None:
    head = read_head(path).lstrip()
    return next((name for name, start in _MARKUP.items() if re.match(start, head, re.I)), None)


def looks_like(path: Path) -> str | None:
    mime_type = binary_type(path)
    if mime_type:
        return describe_binary(path, mime_type)
    return "BookNLP's output" if _BOOKNLP.match(read_head(path)) else markup_of(path)
