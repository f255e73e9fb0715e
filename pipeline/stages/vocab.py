"""The stage `vocab`: the vocabulary of whole words, and its pretrained word vectors."""

from pipeline.base import layout
from pipeline.base.files import read_json, write_text
from pipeline.base.terminal import say
from pipeline.corpus.ontonotes import compare_vocabulary
from pipeline.corpus.tables import write_training_digests
from pipeline.stages._project import KEEP_FILE_TEXT, project_params
from pipeline.tokens.loading import word_vocabulary_from
from pipeline.tokens.vectors import extract_vectors
from pipeline.tokens.words import RESERVED


def run() -> None:
    """Write the vocabulary, its word vectors, and digests of the data that training will read."""
    params = project_params()
    origin = layout.CORPORA / params.vocab.corpus if params.vocab.corpus else layout.CORPUS
    vocabulary = word_vocabulary_from(origin, layout.CORPUS, params.vocab)
    vocabulary.save(layout.VOCABULARY)
    write_training_digests(layout.CORPUS, layout.WORDS_DIGEST.parent)
    # Later stages depend on these folders, which no stage fills unless an optional section asks.
    for folder in (layout.STATES, layout.RESOLVERS):
        write_text(folder / ".keep", KEEP_FILE_TEXT)
    say(f"Vocabulary: {len(vocabulary):,} entries")
    if covered := extract_vectors(params.vectors.source, vocabulary, layout.VECTORS):
        words = len(vocabulary) - len(RESERVED)
        say(f"Word vectors cover {covered:,} of its {words:,} words ({covered / words:.1%})")
    if read_json(layout.CORPUS / "about.json")["resembles_ontonotes"]:
        say(compare_vocabulary(len(vocabulary)))
