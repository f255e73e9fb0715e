"""Who is mentioned next, by an entity model that is given the earlier mentions."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd
import torch

from pipeline.inference.gold import read_windows, score_gold
from pipeline.measures.ratios import starts_mention
from pipeline.models.core.language_model import LanguageModel
from pipeline.tokens.encoding import NEW, EncodedDocument

_WINDOW = 64


class Referents:
    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    def at(
        self, documents: list[EncodedDocument], tokens: Sequence[tuple[int, int]]
    ) -> pd.DataFrame:
        """Before each (document, token): a row per `entity`, which is empty for a new one.

        `place` counts `tokens`. `probability` is given a mention, and `p_mention` is that of one.
        """
        columns = ["place", "entity", "probability", "p_mention"]
        table = pd.DataFrame(self._rows(documents, tokens), columns=columns)
        return table.astype({"entity": "Int64"}).sort_values(
            "place", kind="stable", ignore_index=True
        )

    @torch.inference_mode()
    def _rows(
        self, documents: list[EncodedDocument], tokens: Sequence[tuple[int, int]]
    ) -> Iterator[tuple[int, int | None, float, float]]:
        documents = [each.with_one_more() for each in self._model.backbone.with_readings(documents)]
        known = [each.introductions() for each in documents]
        asked: list[dict[int, list[int]]] = [{} for _ in documents]
        for place, (index, token) in enumerate(tokens):
            asked[index].setdefault(token, []).append(place)
        window = min(_WINDOW, max(map(len, documents)))
        for spans, _, scores in read_windows(self._model, documents, window=window):
            assert scores.decisions is not None
            decisions = scores.decisions.free
            for lane, (_, index, start, stop) in enumerate(spans):
                for token in asked[index].keys() & range(start, stop):
                    entities = [None, *(e for e, first in known[index].items() if first < token)]
                    probs = decisions.referent[lane, token - start, NEW:].exp().tolist()
                    own = list(zip(entities, probs, strict=False))
                    p_mention = decisions.log_yes[lane, token - start].exp().item()
                    for place in asked[index][token]:
                        yield from ((place, *each, p_mention) for each in own)

    def of_mentions(self, documents: list[EncodedDocument]) -> pd.DataFrame:
        """A row per mention: the forecast before its first word, and how its referent fared."""
        rows = score_gold(self._model, self._model.backbone.with_readings(documents))
        starts = starts_mention(rows)
        return pd.DataFrame(
            {
                "p_mention": rows["p_mention"][starts].astype(float),
                "probability": rows["p_referent"][starts].astype(float),
                "rank": rows["referent_rank"][starts],
                "entropy": rows["referent_entropy"][starts].astype(float) / math.log(2),
            }
        )
