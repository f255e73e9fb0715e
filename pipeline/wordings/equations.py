"""Whom the expected forms would mean. For an entity e and a form x:

    J(e, x)  = P_LM(x) g(x) r(e | x)
    M(e)     = the sum of J(e, x) over x
    P(e)     ~ M(e)^alpha exp(theta . salience(e))
    P(x | e) = J(e, x) / M(e)

Given a pronoun x, the referent follows from Bayes' rule. A given noun phrase w is compared, whole,
with each entity's earlier ones:

    P(e | x) ~ P(e) P(x | e)
    P(e | w) ~ P(e)^beta exp(phi . match(e, w))

candidates.py names the shapes, and terms.py the weights.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.base.terminal import progress
from pipeline.inference.scorer import Question, answer_row
from pipeline.text.texts import Text
from pipeline.wordings.candidates import CandidateArrays, batches, read
from pipeline.wordings.reader import FormReader
from pipeline.wordings.terms import CLASH, PRONOUN_ROLES, ROLE_OF_PRONOUN, TERMS

_LARGEST_SCORE = 25  # so that no sum of exponentials overflows


class Prediction(NamedTuple):
    """Each is [R]."""

    probability: Tensor  # P(e)
    p_pronoun: Tensor  # P(x is a pronoun | e)
    likelihood: Tensor  # P(the form that was said | e), without P_LM, which all rows share
    given_wording: Tensor  # P(e | the whole wording that was said)


def sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return values.new_zeros(groups, *values.shape[1:]).index_add(0, group, values)


def normalised(values: Tensor, place: Tensor) -> Tensor:
    return values / sums(values, place, int(place[-1]) + 1).index_select(0, place)


def predict(candidates: CandidateArrays, weights: Mapping[str, Tensor]) -> Prediction:
    rows, place, pronoun_mass, forms, noun_mass, form_place, links, link_row, link_form, *said = (
        map(torch.from_numpy, candidates)
    )
    places, every_row = len(pronoun_mass), torch.arange(len(rows))
    *said, matches = said
    pronoun, form, opening = (each[place] for each in said)

    def factors(group: str, features: Tensor) -> Tensor:
        scores = TERMS[group].scores(features, weights[group])
        return scores.clamp(-_LARGEST_SCORE, _LARGEST_SCORE).exp()

    resolved = normalised(factors("pronoun", rows), place)  # r: [R, role]
    of_place = forms[torch.searchsorted(form_place, torch.arange(places))]
    g_pronoun = factors("pronoun_form", of_place)
    by_role = sums((pronoun_mass * g_pronoun).T, ROLE_OF_PRONOUN, len(PRONOUN_ROLES)).T
    as_pronoun = (resolved * by_role.index_select(0, place)).sum(1)
    said_pronoun = g_pronoun[place, pronoun] * resolved[every_row, ROLE_OF_PRONOUN[pronoun]]

    # r is (base + extra) / total. Few rows have a link to a form, so no [R, F] table is needed.
    base = factors("noun", rows)
    extra = base.index_select(0, link_row) * factors("link", links)
    total = sums(base, place, places)[form_place] + sums(extra, link_form, len(forms))
    g_noun = factors("noun_form", forms) / total
    share = noun_mass * g_noun
    as_noun = (base * sums(share, form_place, places).index_select(0, place)).sum(1)
    as_noun = as_noun.index_add(0, link_row, (extra * share.index_select(0, link_form)).sum(1))
    said_extra = extra[torch.arange(len(links)), opening[link_row]] * (link_form == form[link_row])
    said_noun = base[every_row, opening].index_add(0, link_row, said_extra) * g_noun[form, opening]

    mass = (as_pronoun + as_noun).clamp_min(1e-30)
    log_mass = normalised(mass, place).log()
    combined = mass * factors("combiner", torch.column_stack([rows, log_mass]))[:, 0]
    likelihood = torch.where(pronoun >= 0, said_pronoun, said_noun) / mass
    probability = normalised(combined, place)

    prior = probability.detach().clamp_min(1e-12)  # so that fitting the match leaves P(e) alone
    match = factors("match", torch.column_stack([rows, matches, prior.log()]))[every_row, opening]
    given_wording = normalised(prior * torch.where(pronoun >= 0, likelihood.detach(), match), place)
    return Prediction(probability, as_pronoun / mass, likelihood, given_wording)


# MERGED: Fitting the weights to an annotated corpus.
_PRECISION = 0.5  # of a normal prior on each weight
_WORDING_WEIGHT = 0.25  # of log P(x | e) beside log P(e); chosen on development splits
_PASSES, _LEAST_STEPS, _LEARNING_RATE = 15, 200, 0.1
_DECIMALS = 3
# In a corpus, most clashes of gender, number or wording are our own misreadings, so their fitted
# weight is too mild for a clear case. It is lowered afterwards, so that no other makes up for it.
_CLASH_PENALTY = 4.5

Example = tuple[CandidateArrays, np.ndarray]  # with the row of each answer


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
