"""Sentence selection (Clark, Ji and Smith 2018): the true next sentence, or one from later on?"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pipeline.scoring.continuations import Continuation
from pipeline.tasks._passages import OPTIONS as OPTIONS
from pipeline.tasks._passages import SENTENCES, documents, passages
from pipeline.tasks._task import CannotDoError, Figure, Options, Subject
from pipeline.text.texts import Text

_LEAST_CONTEXT = 5  # sentences
_MOST_WORDS = 100  # of a candidate


def run(model: Subject, options: Options) -> Iterator[Figure]:
    texts: list[Text] = []
    groups, asked = [], []
    generator = np.random.default_rng(options.params.report.seed)
    for number, document in enumerate(documents(model, options)):
        bounds, gaps = [*document.sentence_starts, len(document.words)], document.gaps()
        sentences = [slice(*each) for each in pairwise(bounds)]
        for first, text in passages(model, document):
            for index, word in list(enumerate(text.document.sentence_starts))[_LEAST_CONTEXT:]:
                true, *later = sentences[first + index : first + index + SENTENCES + 1]
                pair = [true, later[generator.integers(len(later))]] if later else []
                wordings = [document.words[each] for each in pair]
                if pair and wordings[0] != wordings[1] and max(map(len, wordings)) <= _MOST_WORDS:
                    groups.append(number)
                    asked += [
                        Continuation(len(texts), word, document.words[each], gaps[each][1:])
                        for each in pair
                    ]
            texts.append(text)
    if not asked:
        raise CannotDoError(f"No document has more than {_LEAST_CONTEXT + 1} sentences.")
    log_probs = model.log_probabilities(texts, asked)["log_probability"].to_numpy()
    lengths, sample = np.array([len(each.words) for each in asked]), options.resampled_by(groups)
    shorter, chance = sample.mean(_wins(-lengths)), sample.mean(_wins(0 * lengths))
    yield Figure("accuracy", sample.mean(_wins(log_probs)), "the shorter sentence", shorter)
    yield Figure("accuracy_per_word", sample.mean(_wins(log_probs / lengths)), "chance", chance)


def _wins(scores: np.ndarray) -> np.ndarray:
    """Of each true sentence over the distractor that follows it. A tie is half."""
    return (1 + np.sign(scores[::2] - scores[1::2])) / 2
