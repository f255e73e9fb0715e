"""The documents of an annotated corpus that a task is set on, and their passages.

A *passage* is a run of up to `SENTENCES` sentences, as in Clark, Ji and Smith's (2018) tasks.
"""

from collections.abc import Iterator
from pathlib import Path

from pipeline.corpus.parse import read_part
from pipeline.scoring.held_out import held_out
from pipeline.tasks._task import Options, Subject
from pipeline.text.document import Document, Mention
from pipeline.text.texts import Text, under_rules

OPTIONS = ("on", "split")  # A task on a corpus takes these options, beside `limit`.
SENTENCES = 50


def documents(model: Subject, options: Options) -> list[Document]:
    """Return the documents to set a task on, at most `options.limit` of them.

    They come from the corpus `options.on`, by default its test split, or else from the project's
    corpus, by default its `evaluate.split`. Those that the model was trained on are left out,
    unless the split is "train".
    """
    params = options.params
    split = options.split
    if not split:
        split = None if options.on else params.evaluate.split
    source = options.on or Path(params.corpus.source)
    texts = read_part(source, split, params.corpus, params.mentions)
    if split != "train":
        texts = held_out(texts, [model.learned])
    return options.some([text.document for text in texts.values()])


def passages(model: Subject, document: Document) -> Iterator[tuple[int, Text]]:
    """Cut a document into passages of up to 50 sentences, and yield (first sentence's index, text).

    A passage has the mentions that lie wholly inside it, under the model's mention rules.
    """
    starts, spaces = [*document.sentence_starts, len(document.words)], document.spacing()
    for first in range(0, len(starts) - 1, SENTENCES):
        *sentence_starts, stop = starts[first : first + SENTENCES + 1]
        start = sentence_starts[0]
        passage = Document(document.name, 1, document.words[start:stop], document.tags[start:stop])
        passage.sentence_starts = [word - start for word in sentence_starts]
        passage.space_after = spaces[start:stop]
        passage.mentions = [
            Mention(mention.first - start, mention.last - start, mention.label)
            for mention in document.mentions
            if start <= mention.first <= mention.last < stop
        ]
        yield first, under_rules(Text(str(document.name), passage, None), model.rules)
