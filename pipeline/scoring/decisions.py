"""The `Referents` of an entity model, which decides on each mention's entity before its words."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from pipeline.base.errors import UserError
from pipeline.inference.branches import BranchOptions
from pipeline.inference.gold import read_windows
from pipeline.inference.marginal import FilterSettings
from pipeline.inference.run_scorer import RunScorer
from pipeline.inference.scorer import Question, ReferentForecast
from pipeline.scoring.continuations import Continuation, continuation_table
from pipeline.text.texts import Text
from pipeline.tokens.encoding import NEW, EncodedDocument
from pipeline.tokens.texts import encode_text

_WINDOW = 64  # The model reads this many tokens at a time.
# The earlier mentions are given, so no particle filter runs and its settings do not matter.
_AS_LABELLED = BranchOptions(FilterSettings(1, 0, 0), True, False, True)
_UNUSED_ENTITY = -1  # No text has this entity, so a mention of it introduces a new one.


class DecisionReferents:
    """Forecasts of who is mentioned next, read from an entity model's own decisions."""

    reads_nested = False

    def __init__(self, scorer: RunScorer) -> None:
        self._scorer, self.about = scorer, dict[str, object]()

    def at(
        self, texts: Sequence[Text], questions: Sequence[Question], whole_phrases: bool
    ) -> Iterator[ReferentForecast]:
        """Return each question's distribution over referents: a new entity or an earlier one.

        A question is a position in one of `texts`, and may give the mention's words as evidence.
        The order is arbitrary. `whole_phrases` has no effect, since training settled which phrases
        the model expects.
        """
        forecasts = list(self._before_any_wording(texts, questions))
        worded = [forecast for forecast in forecasts if questions[forecast.question].wording]
        wanted = []
        for forecast in worded:
            text, word, wording = questions[forecast.question]
            gaps = texts[text].gaps()[word + 1 : word + len(wording)]
            entities = (_UNUSED_ENTITY, *forecast.entities)
            wanted += [Continuation(text, word, wording, gaps, entity) for entity in entities]
        if wanted:
            from scipy.special import softmax  # It is slow to import, and seldom needed.

            # By Bayes' rule, P(entity | wording) is proportional to P(entity) P(wording | entity).
            scores = continuation_table(self._scorer, texts, wanted, _AS_LABELLED)
            joint = iter(scores["log_referent"] + scores["log_probability"])
            for forecast in worded:
                forecast.probability[:] = softmax([next(joint) for _ in forecast.probability])
        return iter(forecasts)

    @torch.inference_mode()
    def _before_any_wording(
        self, texts: Sequence[Text], questions: Sequence[Question]
    ) -> Iterator[ReferentForecast]:
        """Yield each question's distribution over referents, before the mention's words are seen.

        A question is a position in one of `texts`. The order is arbitrary.
        """
        model, tokeniser = self._scorer.trained.model, self._scorer.tokeniser
        documents = [encode_text(text, number, tokeniser) for number, text in enumerate(texts)]
        asked = self._questions_by_token(texts, documents, questions)

        # One more token lets the model make a decision after a text's last word.
        documents = model.backbone.with_frozen_states(documents)
        documents = [document.with_one_more() for document in documents]
        first_tokens = [document.introductions() for document in documents]
        window = min(_WINDOW, max(map(len, documents)))
        for spans, _, scores in read_windows(model, documents, window=window):
            assert scores.decisions is not None
            decisions = scores.decisions.free
            for lane, (_, text, start, stop) in enumerate(spans):
                for token in asked[text].keys() & range(start, stop):
                    entities = [
                        entity for entity, first in first_tokens[text].items() if first < token
                    ]
                    log_probs = decisions.referent[lane, token - start, NEW:][: 1 + len(entities)]
                    p_mention = decisions.log_yes[lane, token - start].exp().item()
                    for number in asked[text][token]:
                        yield ReferentForecast(
                            number, entities, np.exp(log_probs.tolist()), p_mention
                        )

    def _questions_by_token(
        self,
        texts: Sequence[Text],
        documents: Sequence[EncodedDocument],
        questions: Sequence[Question],
    ) -> list[dict[int, list[int]]]:
        """Return, for each text, a map from a token's index to the indices of the questions there.

        A question asks who is mentioned from some word on. Raise UserError for one at the end of a
        text whose encoding has lost a mention.
        """
        word_starts = []
        for text, document in zip(texts, documents, strict=True):
            end = len(document)
            # An encoded text closes with a sentence's end, which one that breaks off does not have.
            if text.breaks_off and not self._scorer.tokeniser.roles.spacing:
                end -= 1
            word_starts.append(np.append(document.tokens_before_words(), end))

        asked: list[dict[int, list[int]]] = [{} for _ in documents]
        for number, (text_index, word, _) in enumerate(questions):
            document = documents[text_index]
            is_at_end = word == len(texts[text_index].document.words)
            if is_at_end and len(document.mentions) < len(document.word_level.mentions):
                name = self._scorer.name
                raise UserError(f"A mention lies inside a token of {name}. Mark whole words.")
            asked[text_index].setdefault(int(word_starts[text_index][word]), []).append(number)
        return asked
