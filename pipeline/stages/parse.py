"""Read the corpus into Parquet tables."""

from pipeline.base import layout
from pipeline.base.files import write_text
from pipeline.base.terminal import say
from pipeline.corpus.inspection import count_table
from pipeline.corpus.parse import parse_corpus
from pipeline.stages._project import KEEP, project_params


def run() -> None:
    params = project_params()
    about = parse_corpus(
        layout.SOURCE, params.corpus, params.mentions, layout.CORPUS, layout.CORPUS_REPORT
    )
    write_text(layout.CORPORA / ".keep", KEEP)
    say("\n".join([*count_table(about["splits"]), *about["notes"]]))
    for fault in about["skipped"]:
        say(f"Skipped {fault}", err=True)
