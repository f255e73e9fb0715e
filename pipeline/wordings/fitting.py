"""Fitting the weights to an annotated corpus."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from pipeline.base.terminal import progress
from pipeline.inference.referents import Question, answer_row
from pipeline.text.texts import Text
from pipeline.wordings.candidates import Candidates, batches, read
from pipeline.wordings.equations import predict
from pipeline.wordings.reader import FormReader
from pipeline.wordings.terms import CLASH, TERMS

_PRECISION = 0.5  # of a normal prior on each weight
_WORDING_WEIGHT = 0.25  # of log P(x | e) beside log P(e); chosen on development splits
_PASSES, _LEAST_STEPS, _LEARNING_RATE = 15, 200, 0.1
_DECIMALS = 3
# In a corpus, most clashes of gender, number or wording are our own misreadings, so their fitted
# weight is too mild for a clear case. It is lowered afterwards, so that no other makes up for it.
_CLASH_PENALTY = 4.5

Example = tuple[Candidates, np.ndarray]  # with the row of each answer


def fit(
    reader: FormReader, nested: Sequence[Text], flat: Sequence[Text]
) -> dict[str, dict[str, float]]:
    """By the joint likelihood of referents and wordings: of every mention, and of whole phrases."""
    return _fitted(list(_examples(reader, nested, flat)))


def _examples(
    reader: FormReader, nested: Sequence[Text], flat: Sequence[Text]
) -> Iterator[Example]:
    reading = read(reader, nested, _questions(nested))
    reading = reading._replace(expected=list(reading.expected))
    for texts, whole_phrases in ((nested, False), (flat, True)):
        answers = [each.entity for text in texts for each in text.kept]
        for numbers, entities, candidates in batches(
            texts, _questions(texts), reading, whole_phrases
        ):
            firsts = np.flatnonzero(np.diff(candidates.row_place, prepend=-1))
            yield (
                candidates,
                firsts + list(map(answer_row, entities, (answers[n] for n in numbers))),
            )


def _questions(texts: Sequence[Text]) -> list[Question]:
    return [
        Question(number, each.first, words[each.first : each.last + 1])
        for number, text in enumerate(texts)
        for words in [text.plain_words()]
        for each in text.kept
    ]


def _fitted(examples: Sequence[Example]) -> dict[str, dict[str, float]]:
    weights = {name: torch.zeros(len(t.names), requires_grad=True) for name, t in TERMS.items()}
    generator, size = np.random.default_rng(0), len(examples)
    passes = max(_PASSES, _LEAST_STEPS // size)
    optimiser = torch.optim.Adam(weights.values(), _LEARNING_RATE, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, passes * size)
    with progress(passes * size, "Fitting") as bar:
        for index in np.concatenate([generator.permutation(size) for _ in range(passes)]):
            candidates, answers = examples[index]
            found = predict(candidates, weights)
            wording = _WORDING_WEIGHT * found.likelihood[answers].log()
            loss = -((found.probability * found.given_wording)[answers].log() + wording).sum()
            penalty = _PRECISION / 2 * torch.cat(list(weights.values())).square().sum()
            optimiser.zero_grad()
            (loss + penalty / size).backward()
            optimiser.step()
            schedule.step()
            bar.update()
    return {
        group: {
            name: round(w - _CLASH_PENALTY * (name == CLASH), _DECIMALS)
            for name, w in zip(t.names, weights[group].tolist(), strict=True)
        }
        for group, t in TERMS.items()
    }
