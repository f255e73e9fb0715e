"""The stage `fetch`: finding or downloading the corpus that `corpus.source` names."""

from pathlib import Path

from pipeline.base import layout
from pipeline.base.errors import CorpusUnavailableError
from pipeline.base.terminal import say
from pipeline.corpus.fetch import fetch_corpus, fill_cache
from pipeline.stages._project import project_params

# This advice is added to the error if the corpus cannot be had.
_OTHER_TEXT = """
Or take other text:
  your own corpus: dvc exp run -S corpus.source=/path/to/corpus
  synthetic stories: dvc exp run -S corpus.source=pipeline/sources/stories.yaml"""


def run(cache_only: bool) -> None:
    """Put the corpus's files into data/source or, with `cache_only`, only into the user's cache."""
    source = Path(project_params().corpus.source)
    try:
        if cache_only:
            fill_cache(source)
        else:
            manifest = fetch_corpus(source, layout.SOURCE)
            say(f"{manifest.name}: {len(manifest.files):,} file(s)")
    except CorpusUnavailableError as error:
        raise CorpusUnavailableError(f"{error}{_OTHER_TEXT}") from None
