"""The passages of an annotated corpus on which Clark, Ji and Smith's (2018) tasks are set."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.corpus.parse import read_part
from pipeline.scoring.held_out import held_out
from pipeline.tasks._task import Options, Subject
from pipeline.text.document import Document, Mention
from pipeline.text.texts import Text, under_rules

OPTIONS = ("on", "split")
SENTENCES = 50


def documents(model: Subject, options: Options) -> list[Document]:
    """Held-out texts of the test split or, with no corpus named, of `evaluate.split`."""
    params = options.params
    split = options.split or (None if options.on else params.evaluate.split)
    texts = read_part(
        options.on or Path(params.corpus.source), split, params.corpus, params.mentions
    )
    texts = texts if split == "train" else held_out(texts, [model.learned])
    return options.some([text.document for text in texts.values()])


def passages(model: Subject, document: Document) -> Iterator[tuple[int, Text]]:
    """Each has up to `SENTENCES`, and comes with the number of its first one."""
    starts, spaces = [*document.sentence_starts, len(document.words)], document.spacing()
    for first in range(0, len(starts) - 1, SENTENCES):
        *own, stop = starts[first : first + SENTENCES + 1]
        start = own[0]
        passage = Document(document.name, 1, document.words[start:stop], document.tags[start:stop])
        passage.sentence_starts, passage.space_after = [s - start for s in own], spaces[start:stop]
        passage.mentions = [
            Mention(each.first - start, each.last - start, each.label)
            for each in document.mentions
            if start <= each.first <= each.last < stop
        ]
        yield first, under_rules(Text(str(document.name), passage, None), model.rules)
