"""What every model must satisfy, in every variant, backbone and kind of token."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.inference.evaluate import score_greedy
from pipeline.inference.gold import SumsOutItself, read_windows, score_gold
from pipeline.models._entity_tokens import EntityTokens
from pipeline.tokens.encoding import FIRST_ENTITY, NEW, NONE
from pipeline.training.process_group import ProcessGroup
from pipeline.training.trainer import Trainer
from tests.helpers import (
    ENTITY_MODELS,
    ENTITY_SETUPS,
    ENTITY_VARIANTS,
    MODELS,
    NO_NOISE,
    RUNS,
    SETUPS,
    VARIANTS,
    VOCABULARY_SIZE,
    crossed,
    documents_for,
    small_model,
    small_run,
)

all_models = pytest.mark.parametrize("name", crossed(*MODELS, *VARIANTS, *SETUPS))
entity_models = pytest.mark.parametrize(
    "name", crossed(*ENTITY_MODELS, *ENTITY_VARIANTS, *ENTITY_SETUPS)
)
NO_MENTIONS = np.zeros((0, 3), dtype=np.int32)


def gold_steps(model, document):
    """Yield the text's state and the memory before each token, then its id, referent and length."""
    text, memory = model.start(1, 1)
    labels = document.labels()
    for word, referent, length in zip(document.tokens, labels.referent, labels.length, strict=True):
        referent = torch.tensor([[referent if model.has_entities else NONE]])
        length = torch.tensor([[max(length, 1) if model.has_lengths else 1]])
        yield text, memory, int(word), referent, length
        text = model.read(text, torch.tensor([[int(word)]]))
        memory = model.remember(text, memory, referent, length)


@all_models
@torch.no_grad()
def test_the_window_view_of_a_word_equals_the_step_view_summed_over_its_pieces(name):
    model = small_model(name)
    (document,) = documents_for(model, 60)
    words, joints = [], []
    for text, memory, word, referent, length in gold_steps(model, document):
        decisions = model.next_referent(text, memory)
        decided = decisions.log_no
        if referent != NONE:
            lengths = model.length_log_probs(text, memory, referent)
            decided = (
                decisions.log_yes
                + decisions.referent[..., referent.item()]
                + lengths[..., length.item() - 1]
            )
        log_prob = model.word_log_probs(text, memory, referent[..., None], torch.tensor([word]))
        words.append(-log_prob.item())
        joints.append(-(log_prob + decided).item())
    rows = score_gold(model, [document], window=13)
    starts = document.word_starts()
    assert (len(starts) < len(document)) == bool(model.settings.pieces)
    np.testing.assert_allclose(rows["nll_gold"], np.add.reduceat(words, starts), atol=1e-10)
    np.testing.assert_allclose(rows["nll_joint"], np.add.reduceat(joints, starts), atol=1e-10)
    # Nothing is decided, or paid for, past a word's first piece.
    np.testing.assert_allclose(np.delete(joints, starts), np.delete(words, starts), atol=1e-10)


@all_models
@torch.no_grad()
def test_distributions_sum_to_one(name):
    model = small_model(name)
    (document,) = documents_for(model, 30)
    for text, memory, word, referent, _ in gold_steps(model, document):
        decisions = model.next_referent(text, memory)
        every_word = model.word_log_probs(text, memory, referent[..., None], None)
        assert every_word.shape == (1, 1, 1, VOCABULARY_SIZE)
        for log_probs in (
            torch.cat([decisions.log_no, decisions.log_yes]),
            decisions.referent,
            model.length_log_probs(text, memory, referent),
            every_word,
        ):
            assert log_probs.exp().sum().item() == pytest.approx(1)
        assert decisions.referent[..., NONE] == -torch.inf
        one_word = model.word_log_probs(text, memory, referent[..., None], torch.tensor([word]))
        assert one_word.item() == pytest.approx(every_word[..., word].item())


@all_models
@pytest.mark.parametrize("change", ["words", "labels"])
def test_later_tokens_leave_earlier_scores_alone(name, change):
    model = small_model(name)
    (document,) = documents_for(model, 50)
    middle = len(document.mentions) // 2
    cut = document.mentions[middle, 0]
    if change == "words":
        later = np.where(document.tokens[cut:] == 4, 5, 4)
        other = replace(document, tokens=np.concatenate([document.tokens[:cut], later]))
    else:
        other = replace(document, mentions=document.mentions[:middle])
    before, after = (score_gold(model, [version]) for version in (document, other))
    cut = document.word_starts().searchsorted(cut)
    for column in ("nll_gold", "nll_joint"):
        np.testing.assert_allclose(before[column][:cut], after[column][:cut], atol=1e-12)
    if model.has_entities:  # the forecasts for the changed token itself may not see it either
        for column in ("p_mention", "choice"):
            np.testing.assert_allclose(
                before[column][: cut + 1], after[column][: cut + 1], atol=1e-12
            )
    if model.has_entities or change == "words":
        assert before["nll_joint"][cut] != after["nll_joint"][cut]


@all_models
def test_greedy_scores_ignore_the_labels(name):
    model = small_model(name)
    documents = documents_for(model, 40, 25)
    unlabelled = [replace(document, mentions=NO_MENTIONS) for document in documents]
    with_labels, without = (
        score_greedy(model, version)["nll_greedy"] for version in (documents, unlabelled)
    )
    np.testing.assert_array_equal(with_labels, without)


WITHOUT_LENGTHS = [
    name
    for name in (*ENTITY_MODELS, *ENTITY_VARIANTS, *ENTITY_SETUPS)
    if not small_model(name).has_lengths
]


@pytest.mark.parametrize("name", crossed(*WITHOUT_LENGTHS))
def test_greedy_equals_gold_on_the_models_own_decisions(name):
    model = small_model(name)
    (document,) = documents_for(model, 80)
    starts = document.word_starts()
    words = list(zip(starts, [*starts[1:] - 1, len(document) - 1], strict=True))
    for _ in range(30):  # until random weights give some mentions, and some other words
        greedy = score_greedy(model, [document])
        if 0 < np.count_nonzero(greedy["greedy_referent"]) < len(words):
            break
        for parameter in model.parameters():
            torch.nn.init.normal_(parameter, std=0.7)
    known, mentions = FIRST_ENTITY, []
    for (first, last), referent in zip(words, greedy["greedy_referent"], strict=True):
        if referent != NONE:
            mentions.append((first, last, known if referent == NEW else referent))
            if referent == NEW:
                known += 1
    assert mentions
    gold = score_gold(model, [replace(document, mentions=np.array(mentions))])
    np.testing.assert_allclose(greedy["nll_greedy"], gold["nll_gold"], atol=1e-10)


@all_models
@pytest.mark.parametrize(("lanes", "window"), [(2, 1), (3, 5), (8, 200)])
def test_scores_depend_on_neither_window_length_nor_batch_mates(name, lanes, window):
    model = small_model(name)
    documents = documents_for(model, 37, 2, 61, 20, 9)
    documents.append(replace(documents[0], number=5, mentions=NO_MENTIONS))
    together = score_gold(model, documents, lanes, window)
    alone = [score_gold(model, [document]) for document in documents]
    for column, values in together.items():
        expected = np.concatenate([rows[column] for rows in alone])
        np.testing.assert_allclose(values.astype(float), expected, atol=1e-10, err_msg=column)


@all_models
def test_greedy_scores_do_not_depend_on_batch_mates(name):
    model = small_model(name)
    documents = documents_for(model, 12, 45, 30)
    alone = [score_greedy(model, [document])["nll_greedy"] for document in documents]
    np.testing.assert_allclose(
        score_greedy(model, documents)["nll_greedy"], np.concatenate(alone), atol=1e-10
    )


@entity_models
@torch.no_grad()
def test_what_memory_holds_of_an_entity_changes_the_word_distribution(name):
    model = small_model(name)
    (document,) = documents_for(model, 30)
    text, memory, *_ = list(gold_steps(model, document))[document.word_starts()[-1]]
    if isinstance(memory, EntityTokens):  # the entity takes over the tokens outside mentions
        changed = replace(memory, owners=memory.owners.clamp_min(FIRST_ENTITY))
    else:
        changed = replace(memory, vectors=memory.vectors.clone())
        changed.vectors[0, memory.slots[0, 0, FIRST_ENTITY]] += 0.5
    referent = torch.tensor([[[FIRST_ENTITY]]])
    before, after = (
        model.word_log_probs(text, version, referent, None) for version in (memory, changed)
    )
    assert (before - after).abs().max() > 1e-3


@entity_models
@torch.no_grad()
def test_a_step_leaves_the_memory_that_it_was_given_alone(name):
    model = small_model(name)
    (document,) = documents_for(model, 20)
    steps = gold_steps(model, document)
    seen = [
        (text, memory, model.next_referent(text, memory).referent) for text, memory, *_ in steps
    ]
    for text, memory, referents in seen:
        assert torch.equal(model.next_referent(text, memory).referent, referents)


def training_loss(model, documents):
    """Return the loss per token that training minimises, computed from the scoring code.

    It is the joint loss, plus any losses that serve only training. A model that can sum its
    decisions out pays for its words by their marginal probability.
    """
    rows = score_gold(model, documents)
    loss = rows["nll_joint"].sum()
    if model.has_entities and isinstance(model, SumsOutItself):
        loss += -rows["nll_gold"].sum() + sum(
            model.marginal_nll(scores, window)[window.mask].sum().item()
            for _, window, scores in read_windows(model, documents)
        )
    if hasattr(model, "judgement_loss"):
        windows = read_windows(model, documents)
        loss += sum(model.judgement_loss(scores, w).sum().item() for _, w, scores in windows)
    if model.has_lengths and model.repeats_choice:
        windows = read_windows(model, documents)
        loss += sum(scores.decisions.repeated_choice_nll.sum().item() for *_, scores in windows)
    return loss / sum(map(len, documents))


TRAINED = [name for name in (*MODELS, *VARIANTS, *SETUPS) if not small_model(name).is_counted]


@pytest.mark.parametrize("name", crossed(*TRAINED))
def test_training_follows_the_gradient_of_the_likelihood(name):
    changes = NO_NOISE | {"train.window": 40}
    if "entitynlm" in RUNS:  # its weights have tests of their own
        changes |= {"runs.entitynlm.mention_weight": 1.0, "runs.entitynlm.missed_weight": None}
    model = small_model(name, changes, calibrated=False)
    if hasattr(model, "credit_control"):  # by design, no gradient passes through the credit
        model.credit_control.weight.data.zero_()
        model.credit_control.bias.data.zero_()
    documents = documents_for(model, 40, 23)
    trainer = Trainer(
        model, small_run(name, changes).train, ProcessGroup(0, 1, torch.device("cpu"))
    )
    next(trainer.gradients(documents))
    for label, parameter in model.named_parameters():
        # Compare the gradient along a random direction with a central difference.
        direction, step, losses = torch.randn_like(parameter), 1e-6, []
        for move in (step, -2 * step):
            parameter.data += move * direction
            losses.append(training_loss(model, documents))
        parameter.data += step * direction
        slope = (losses[0] - losses[1]) / (2 * step)
        assert (slope != 0) == parameter.requires_grad, label
        if parameter.requires_grad:
            analytic_slope = (parameter.grad * direction).sum().item()
            assert analytic_slope == pytest.approx(slope, abs=1e-7), label
