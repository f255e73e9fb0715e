"""Find or fetch the corpus that corpus.source names."""

from pathlib import Path

from pipeline.base import layout
from pipeline.base.terminal import say
from pipeline.corpus.fetch import fetch_corpus, fill_cache
from pipeline.stages._project import project_params


def run(cache_only: bool) -> None:
    source = Path(project_params().corpus.source)
    if cache_only:
        fill_cache(source)
    else:
        manifest = fetch_corpus(source, layout.SOURCE)
        say(f"{manifest.name}: {len(manifest.files):,} file(s)")
