"""The stage `parse`: reading the fetched corpus into Parquet tables."""

from pipeline.base import layout
from pipeline.base.files import write_text
from pipeline.base.terminal import say
from pipeline.corpus.inspection import count_table
from pipeline.corpus.parse import parse_corpus
from pipeline.stages._project import KEEP_FILE_TEXT, project_params


def run() -> None:
    """Convert the corpus's source files into tables in data/corpus, and print their counts.

    It also writes a summary to reports/corpus.json, and prints what was skipped.
    """
    params = project_params()
    summary = parse_corpus(
        layout.SOURCE, params.corpus, params.mentions, layout.CORPUS, layout.CORPUS_REPORT
    )
    write_text(layout.CORPORA / ".keep", KEEP_FILE_TEXT)
    say("\n".join([*count_table(summary["splits"]), *summary["notes"]]))
    for fault in summary["skipped"]:
        say(f"Skipped {fault}", err=True)
