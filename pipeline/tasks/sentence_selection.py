"""Sentence selection (Clark, Ji and Smith 2018): the true next sentence, or one from later on?"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pipeline.scoring.continuations import Continuation
from pipeline.tasks._passages import OPTIONS as OPTIONS
from pipeline.tasks._passages import SENTENCES, documents, passages
from pipeline.tasks._task import CannotDoError, Figure, Options, Subject
from pipeline.text.texts import Text

_LEAST_CONTEXT = 5  # This many sentences of a passage come before the first question.
_MOST_WORDS = 100  # A pair is left out if either sentence has more words.


def run(model: Subject, options: Options) -> Iterator[Figure]:
    """Yield how often the model finds the true next sentence likelier than a random later one.

    The first figure compares their log probabilities, and the second those per word.
    """
    texts: list[Text] = []
    document_of_pair, continuations = [], []
    generator = np.random.default_rng(options.params.report.seed)
    for number, document in enumerate(documents(model, options)):
        bounds, gaps = [*document.sentence_starts, len(document.words)], document.gaps()
        sentences = [slice(start, stop) for start, stop in pairwise(bounds)]
        for first, text in passages(model, document):
            for index, word in list(enumerate(text.document.sentence_starts))[_LEAST_CONTEXT:]:
                true_next, *later = sentences[first + index : first + index + SENTENCES + 1]
                if not later:
                    continue
                pair = [true_next, later[generator.integers(len(later))]]
                wordings = [document.words[sentence] for sentence in pair]
                if wordings[0] == wordings[1] or max(map(len, wordings)) > _MOST_WORDS:
                    continue
                document_of_pair.append(number)
                continuations += [
                    Continuation(len(texts), word, document.words[sentence], gaps[sentence][1:])
                    for sentence in pair
                ]
            texts.append(text)
    if not continuations:
        raise CannotDoError(f"No document has more than {_LEAST_CONTEXT + 1} sentences.")
    log_probs = model.log_probabilities(texts, continuations)["log_probability"].to_numpy()
    lengths = np.array([len(continuation.words) for continuation in continuations])
    bootstrap = options.resampled_by(document_of_pair)
    shorter = bootstrap.mean(_wins(-lengths))
    chance = bootstrap.mean(_wins(np.zeros_like(lengths)))  # Every pair is a tie.
    yield Figure("accuracy", bootstrap.mean(_wins(log_probs)), "the shorter sentence", shorter)
    yield Figure("accuracy_per_word", bootstrap.mean(_wins(log_probs / lengths)), "chance", chance)


def _wins(scores: np.ndarray) -> np.ndarray:
    """Return for each pair 1 if the true sentence scores higher, 0 if lower, and 0.5 for a tie.

    In `scores`, each true sentence is followed by its distractor.
    """
    return (1 + np.sign(scores[::2] - scores[1::2])) / 2
