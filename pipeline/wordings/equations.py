"""The equations that say whom the expected forms would mean, and the fitting of their weights.

For an entity e and a form x:

    J(e, x)  = P_LM(x) g(x) r(e | x)                        (1)
    M(e)     = the sum of J(e, x) over x                    (2)
    P(e)     ~ M(e)^alpha exp(theta . salience(e))          (3)
    P(x | e) = J(e, x) / M(e)                               (4)

P_LM(x) is the language model's probability of the form. g(x) weighs it by how much of it starts a
mention, as the "it" of "it rained" does not. r(e | x) is a softmax over the entities. The sign ~
means "is proportional to", among the rows of one place.

Given a pronoun x, the referent follows from Bayes' rule. A given noun phrase w is compared, whole,
with each entity's earlier ones:

    P(e | x) ~ P(e) P(x | e)                                (5)
    P(e | w) ~ P(e)^beta exp(phi . match(e, w))             (6)

Shapes are those of candidates.py: N places, R rows, F noun forms and L links. terms.py lists the
weights. A pronoun's *role* is its person and case.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.base.terminal import progress
from pipeline.inference.scorer import Question, answer_row
from pipeline.text.texts import Text
from pipeline.wordings.candidates import CandidateArrays, ask_language_model, candidate_batches
from pipeline.wordings.reader import FormReader
from pipeline.wordings.terms import CLASH, PRONOUN_ROLES, ROLE_OF_PRONOUN, TERMS

_LARGEST_SCORE = 25  # scores are clamped to this size, so that no sum of exponentials overflows

_PRIOR_PRECISION = 0.5  # the inverse variance of the normal prior on each weight
_WORDING_WEIGHT = 0.25  # the weight of log P(x | e) in the loss, chosen on development splits
_PASSES = 15  # passes over the training batches
_LEAST_STEPS = 200  # a small corpus gets more passes, until it has about this many steps
_LEARNING_RATE = 0.1
_DECIMALS = 3  # fitted weights are rounded to this many
# In a corpus, most clashes of gender, number or wording are our own misreadings, so their fitted
# weight is too mild for a clear case. This is subtracted from it after fitting, so that no other
# weight makes up for the change.
_CLASH_PENALTY = 4.5

_TrainingBatch = tuple[CandidateArrays, np.ndarray]  # with [N]: the row of each true referent


class Prediction(NamedTuple):
    """The probabilities of each row. Every field is [R]."""

    probability: Tensor  # P(e)
    p_pronoun: Tensor  # P(x is a pronoun | e)
    likelihood: Tensor  # P(the observed form | e) divided by P_LM, which a place's rows share
    given_wording: Tensor  # P(e | the whole observed wording)


def predict(candidates: CandidateArrays, weights: Mapping[str, Tensor]) -> Prediction:
    """Return each candidate entity's probability of being the referent, for a batch of mentions.

    It is given both before and after the mention's words are seen, along with how likely the entity
    is to be put as a pronoun, and in the form that was seen. Each field has an entry per pair of a
    mention and a candidate. `weights` has a vector for each linear score in `TERMS`, such as
    "pronoun", and the result is differentiable in them.
    """
    rows, row_place = map(torch.from_numpy, (candidates.rows, candidates.row_place))
    forms, form_place = map(torch.from_numpy, (candidates.forms, candidates.form_place))
    links, link_row, link_form = map(
        torch.from_numpy, (candidates.links, candidates.link_row, candidates.link_form)
    )
    pronoun_mass = torch.from_numpy(candidates.pronoun_mass)
    noun_mass = torch.from_numpy(candidates.noun_mass)
    matches = torch.from_numpy(candidates.matches)
    # Each is [R], and describes the wording that was observed at the row's place.
    pronoun = torch.from_numpy(candidates.observed_pronoun)[row_place]
    form = torch.from_numpy(candidates.observed_form)[row_place]
    opening = torch.from_numpy(candidates.observed_opening)[row_place]
    place_count = len(pronoun_mass)
    every_row, every_link = torch.arange(len(rows)), torch.arange(len(links))

    def exp_scores(group: str, features: Tensor) -> Tensor:
        """Return exp(weights . features) for each row of `features` and each column of a group."""
        scores = TERMS[group].scores(features, weights[group])
        return scores.clamp(-_LARGEST_SCORE, _LARGEST_SCORE).exp()

    # Equations 1 and 2 for pronouns. Those of one role share their r, so they are summed first.
    r_pronoun = _normalised(exp_scores("pronoun", rows), row_place)  # [R, role]
    # A pronoun's g needs only features of the place, which each place's first noun form has too.
    place_features = forms[torch.searchsorted(form_place, torch.arange(place_count))]
    g_pronoun = exp_scores("pronoun_form", place_features)  # [N, PRONOUNS]
    role_mass = _group_sums((pronoun_mass * g_pronoun).T, ROLE_OF_PRONOUN, len(PRONOUN_ROLES)).T
    m_pronouns = (r_pronoun * role_mass.index_select(0, row_place)).sum(1)  # [R]
    # This is J(e, x) / P_LM(x) for the observed pronoun. Where there is none, it goes unused.
    j_pronoun = g_pronoun[row_place, pronoun] * r_pronoun[every_row, ROLE_OF_PRONOUN[pronoun]]

    # Equations 1 and 2 for noun forms, where
    #     r(e | x) = (base(e) + extra(e, x)) / total(x)
    # and extra is zero unless a link joins x to e. Few pairs have a link, so the two terms are
    # summed over x separately, and no [R, F] table is needed.
    base = exp_scores("noun", rows)  # [R, OPENINGS]
    extra = base.index_select(0, link_row) * exp_scores("link", links)  # [L, OPENINGS]
    base_total = _group_sums(base, row_place, place_count)[form_place]
    total = base_total + _group_sums(extra, link_form, len(forms))  # [F, OPENINGS]
    g_over_total = exp_scores("noun_form", forms) / total
    form_weight = noun_mass * g_over_total  # [F, OPENINGS]: P_LM(x) g(x) / total(x)
    place_weight = _group_sums(form_weight, form_place, place_count)  # [N, OPENINGS]
    from_base = (base * place_weight.index_select(0, row_place)).sum(1)  # [R]
    from_links = (extra * form_weight.index_select(0, link_form)).sum(1)  # [L]
    m_nouns = from_base.index_add(0, link_row, from_links)  # [R]
    # This is J(e, x) / P_LM(x) for the observed noun form and opening.
    observed_extra = extra[every_link, opening[link_row]] * (link_form == form[link_row])
    base_and_extra = base[every_row, opening].index_add(0, link_row, observed_extra)
    j_noun = base_and_extra * g_over_total[form, opening]

    # Equations 3 and 4. The weight of log M is alpha - 1, so M exp(...) has M to the power alpha.
    m = (m_pronouns + m_nouns).clamp_min(1e-30)
    log_m = _normalised(m, row_place).log()
    unnormalised = m * exp_scores("combiner", torch.column_stack([rows, log_m]))[:, 0]
    likelihood = torch.where(pronoun >= 0, j_pronoun, j_noun) / m
    probability = _normalised(unnormalised, row_place)

    # Equations 5 and 6, in which the weight of log P(e) is beta - 1. P(e) and the likelihood are
    # detached, so that fitting the match leaves them alone.
    prior = probability.detach().clamp_min(1e-12)
    match_features = torch.column_stack([rows, matches, prior.log()])
    match = exp_scores("match", match_features)[every_row, opening]
    evidence = torch.where(pronoun >= 0, likelihood.detach(), match)
    given_wording = _normalised(prior * evidence, row_place)
    return Prediction(probability, m_pronouns / m, likelihood, given_wording)


def _group_sums(values: Tensor, group: Tensor, group_count: int) -> Tensor:
    """Return the sum of the rows of `values` in each group, as [group_count, ...].

    `group` gives each row's group. So the values [1, 2, 4] in groups [0, 1, 0] give [5, 2].
    """
    return values.new_zeros(group_count, *values.shape[1:]).index_add(0, group, values)


def _normalised(values: Tensor, row_place: Tensor) -> Tensor:
    """Return `values` [candidate, ...] scaled to sum to one over each mention's candidates.

    `row_place` [candidate] gives the index of each one's mention, in rising order.
    """
    totals = _group_sums(values, row_place, int(row_place[-1]) + 1)
    return values / totals.index_select(0, row_place)


# Fitting the weights to an annotated corpus


def fit_wording_weights(
    reader: FormReader, nested: Sequence[Text], flat: Sequence[Text]
) -> dict[str, dict[str, float]]:
    """Return the weights by which a language model's next-token probabilities predict referents.

    They are fitted to annotated texts, and keyed by linear score and then by name, as in
    `weights["pronoun"]["log_count"]`. `nested` and `flat` are the same texts. The first keep
    mentions inside others too, such as the "her" of "her dog". The second have only those that the
    mention rules keep, which are asked about as whole phrases.
    """
    return _optimised_weights(list(_training_batches(reader, nested, flat)))


def _training_batches(
    reader: FormReader, nested: Sequence[Text], flat: Sequence[Text]
) -> Iterator[_TrainingBatch]:
    """Yield batches of the features of each mention's candidate referents, with the gold answers.

    An answer is the true referent's index among all the batch's candidates. The kept mentions of
    `nested` come first, and then those of `flat`, which are the same texts without inner mentions.
    """
    # The language model reads only `nested`, and its answers are kept to serve `flat` as well.
    answers = ask_language_model(reader, nested, _questions(nested))
    answers = answers._replace(probabilities=list(answers.probabilities))
    for texts, whole_phrases in ((nested, False), (flat, True)):
        referents = [mention.entity for text in texts for mention in text.kept]
        for batch in candidate_batches(texts, _questions(texts), answers, whole_phrases):
            first_rows = np.flatnonzero(np.diff(batch.candidates.row_place, prepend=-1))
            rows_within_place = [
                answer_row(entities, referents[number])
                for number, entities in zip(batch.questions, batch.entities, strict=True)
            ]
            yield batch.candidates, first_rows + rows_within_place


def _questions(texts: Sequence[Text]) -> list[Question]:
    """Return a `Question` that asks for the referent of each mention in each `text.kept`.

    It holds the text's index, the index of the mention's first word, and the mention's words.
    """
    questions = []
    for number, text in enumerate(texts):
        words = text.plain_words()
        for mention in text.kept:
            wording = words[mention.first : mention.last + 1]
            questions.append(Question(number, mention.first, wording))
    return questions


def _optimised_weights(training: Sequence[_TrainingBatch]) -> dict[str, dict[str, float]]:
    """Return the referent predictor's weights as Adam fits them to `training`, rounded.

    They are keyed by linear score and then by name, as in `weights["pronoun"]["log_count"]`. With a
    normal prior on them, the fit maximises the sum over each mention's true referent e of

        log P(e) + log P(e | the mention's words) + _WORDING_WEIGHT log P(how it starts | e)

    The weights for a clash, such as one of gender, are then lowered by `_CLASH_PENALTY`.
    """
    weights = {
        group: torch.zeros(len(terms.names), requires_grad=True) for group, terms in TERMS.items()
    }
    batch_count = len(training)
    passes = max(_PASSES, _LEAST_STEPS // batch_count)
    generator = np.random.default_rng(0)
    order = np.concatenate([generator.permutation(batch_count) for _ in range(passes)])
    optimiser = torch.optim.Adam(weights.values(), _LEARNING_RATE, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.LinearLR(
        optimiser, start_factor=1, end_factor=0, total_iters=len(order)
    )
    with progress(len(order), "Fitting") as bar:
        for index in order:
            candidates, true_rows = training[index]
            prediction = predict(candidates, weights)
            form_term = _WORDING_WEIGHT * prediction.likelihood[true_rows].log()
            referent_term = (prediction.probability * prediction.given_wording)[true_rows].log()
            loss = -(referent_term + form_term).sum()
            penalty = _PRIOR_PRECISION / 2 * torch.cat(list(weights.values())).square().sum()
            optimiser.zero_grad()
            (loss + penalty / batch_count).backward()  # so that the prior counts once a pass
            optimiser.step()
            schedule.step()
            bar.update()

    fitted: dict[str, dict[str, float]] = {group: {} for group in TERMS}
    for group, terms in TERMS.items():
        for name, weight in zip(terms.names, weights[group].tolist(), strict=True):
            if name == CLASH:
                weight -= _CLASH_PENALTY
            fitted[group][name] = round(weight, _DECIMALS)
    return fitted
