"""The `Referents` of an entity model, which decides on each mention's entity before its words."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.special import softmax

from pipeline.base.errors import UserError
from pipeline.inference.branches import BranchOptions
from pipeline.inference.gold import read_windows
from pipeline.inference.marginal import FilterSettings
from pipeline.inference.run_scorer import RunScorer
from pipeline.inference.scorer import Question, ReferentForecast
from pipeline.scoring.continuations import Continuation, continuation_table
from pipeline.text.texts import Text
from pipeline.tokens.encoding import NEW
from pipeline.tokens.texts import encode_text

_WINDOW = 64
_AS_LABELLED = BranchOptions(FilterSettings(1, 0, 0), True, False, True)  # so no filter runs
_UNUSED_ENTITY = -1


class DecisionReferents:
    reads_nested = False

    def __init__(self, scorer: RunScorer) -> None:
        self._scorer, self.about = scorer, dict[str, object]()

    def at(
        self, texts: Sequence[Text], questions: Sequence[Question], whole_phrases: bool
    ) -> Iterator[ReferentForecast]:
        """Which phrases it expects was settled by the rules of its training."""
        forecasts = list(self._before_any_wording(texts, questions))
        worded = [each for each in forecasts if questions[each.question].wording]
        wanted = []
        for forecast in worded:
            text, word, wording = questions[forecast.question]
            gaps = texts[text].gaps()[word + 1 : word + len(wording)]
            entities = (_UNUSED_ENTITY, *forecast.entities)
            wanted += [Continuation(text, word, wording, gaps, entity) for entity in entities]
        if wanted:  # Bayes' rule
            scores = continuation_table(self._scorer, texts, wanted, _AS_LABELLED)
            joint = iter(scores["log_referent"] + scores["log_probability"])
            for forecast in worded:
                forecast.probability[:] = softmax([next(joint) for _ in forecast.probability])
        return iter(forecasts)

    @torch.inference_mode()
    def _before_any_wording(
        self, texts: Sequence[Text], questions: Sequence[Question]
    ) -> Iterator[ReferentForecast]:
        model, tokeniser = self._scorer.trained.model, self._scorer.tokeniser
        documents = [encode_text(text, number, tokeniser) for number, text in enumerate(texts)]
        # An encoded text closes with a sentence's end, which one that breaks off does not have.
        unread = [text.breaks_off and not tokeniser.roles.spacing for text in texts]
        starts = [
            np.append(each.tokens_before_words(), len(each) - last)
            for each, last in zip(documents, unread, strict=True)
        ]
        asked: list[dict[int, list[int]]] = [{} for _ in documents]
        for number, (text, word, _) in enumerate(questions):
            document = documents[text]
            is_last = word == len(texts[text].document.words)
            if is_last and len(document.mentions) < len(document.word_level.mentions):
                name = self._scorer.name
                raise UserError(f"A mention lies inside a token of {name}. Mark whole words.")
            asked[text].setdefault(int(starts[text][word]), []).append(number)

        documents = [each.with_one_more() for each in model.backbone.with_frozen_states(documents)]
        known = [each.introductions() for each in documents]
        window = min(_WINDOW, max(map(len, documents)))
        for spans, _, scores in read_windows(model, documents, window=window):
            assert scores.decisions is not None
            decisions = scores.decisions.free
            for lane, (_, text, start, stop) in enumerate(spans):
                for token in asked[text].keys() & range(start, stop):
                    entities = [entity for entity, first in known[text].items() if first < token]
                    log_probs = decisions.referent[lane, token - start, NEW:][: 1 + len(entities)]
                    p_mention = decisions.log_yes[lane, token - start].exp().item()
                    for number in asked[text][token]:
                        yield ReferentForecast(
                            number, entities, np.exp(log_probs.tolist()), p_mention
                        )
