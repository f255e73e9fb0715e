"""What the long pointers remember, against plain counting."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.base.errors import UserError
from pipeline.inference.gold import exact_losses, read_windows, score_gold
from pipeline.project.template import more_runs
from tests.helpers import SPAN, VOCABULARY_SIZE, small_documents, small_model


def last_window(model, document, window):
    """Return the text's state after the last window, when each has `window` tokens."""
    *_, (_, _, scores) = read_windows(model, [document], window=window)
    return scores.end.text


@torch.no_grad()
def test_a_logit_rises_by_the_words_uses_and_by_what_followed_the_same_context():
    model, (document,) = small_model("long_pointer"), small_documents(120)
    text, read = last_window(model, document, 30), [model.roles.start, *document.tokens[:-1]]
    gains = model.logits(text)[0] - model.output(text.states[0])
    for step, state in enumerate(text.states[0]):
        seen = read[: 91 + step]
        uses, following = (
            c(state).numpy() / 4 for c in (model.use_controls, model.follower_controls)
        )
        # Count each word's uses, then how often it followed the latest one and two tokens.
        counts = [
            Counter(
                seen[i] for i in range(n, len(seen)) if seen[i - n : i] == seen[len(seen) - n :]
            )
            for n in range(3)
        ]
        for word in range(VOCABULARY_SIZE):
            once, often = np.array([(c[word] > 0, np.log(max(c[word], 1))) for c in counts]).T
            own_form = 5 * model.own_form[word].item()
            expected = np.dot(uses, [once[0], once[0] * own_form, often[0], often[0] * own_form])
            expected += np.dot(following, [*once[1:], *often[1:]])
            assert gains[step, word].item() == pytest.approx(expected)


@torch.no_grad()
def test_only_the_long_pointer_remembers_a_word_from_beyond_its_span():
    def change(name):
        model, (document,) = small_model(name), small_documents(20 * SPAN)
        document.tokens[document.tokens == 9] = 8
        document.tokens[-1] = 9
        other = replace(document, tokens=np.array([9, *document.tokens[1:]]))
        return abs(np.diff([score_gold(model, [d])["nll_gold"][-1] for d in (document, other)]))

    assert change("pointer") < 1e-6 < 1e-2 < change("long_pointer")


@torch.no_grad()
def test_a_token_credits_itself_and_the_words_that_it_refers_back_to():
    model, (document,) = small_model("long_entity_pointer"), small_documents(60)
    model.judgements.weight.zero_()
    read = np.array([model.roles.start, *document.tokens[:-1]])
    model.judgements.bias.copy_(torch.tensor([50, -50]))
    credit = last_window(model, document, 20).credit[0, -1]
    np.testing.assert_allclose(credit, np.bincount(read, minlength=VOCABULARY_SIZE), atol=1e-9)
    model.judgements.bias.copy_(torch.tensor([-50, 50]))
    credit = last_window(model, document, 20).credit[0, -1]
    assert credit.sum().item() == pytest.approx(len(read) - 2)  # the first word has none before it


def test_the_marginal_sees_no_label_and_without_credit_is_the_baselines():
    ours, baseline = small_model("long_entity_pointer"), small_model("long_pointer")
    documents = small_documents(80, 30)
    unlabelled = [replace(document, mentions=document.mentions[:0]) for document in documents]
    marginal = exact_losses(ours, documents)["nll_marginal"]
    np.testing.assert_array_equal(marginal, exact_losses(ours, unlabelled)["nll_marginal"])
    baseline.load_state_dict(ours.state_dict(), strict=False)
    plain = score_gold(baseline, documents)["nll_gold"]
    assert not np.allclose(marginal, plain, rtol=1e-3)
    for weights in ours.credit_control.parameters():
        weights.data.zero_()
    np.testing.assert_allclose(exact_losses(ours, documents)["nll_marginal"], plain, rtol=1e-5)


def test_the_baseline_shares_all_settings_but_the_supervision():
    ours, baseline = more_runs()["long_entity_pointer"], more_runs()["long_pointer"]
    differing = {key for key in ours | baseline if ours.get(key) != baseline.get(key)}
    assert differing == {"kind", "mention_weight", "choice_weight"}


def test_a_class_factored_softmax_is_refused():
    with pytest.raises(UserError, match="neither word_classes"):
        small_model("long_pointer", {"model.word_classes": 3})
