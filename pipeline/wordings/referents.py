"""The `Referents` of a causal language model that was never taught any."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pipeline.base.errors import UserError, called
from pipeline.inference.scorer import Question, ReferentForecast
from pipeline.text.forms import wording_of
from pipeline.text.language import is_english
from pipeline.text.texts import Text
from pipeline.wordings.candidates import batches, nouns_in, read, said_pronoun
from pipeline.wordings.entities import EntityTracker, read_agreement
from pipeline.wordings.equations import predict
from pipeline.wordings.reader import FormReader
from pipeline.wordings.terms import Weights

if TYPE_CHECKING:
    from pipeline.backbones._network import Network


def require_english(texts: Sequence[Text]) -> None:
    if foreign := next((text for text in texts if not is_english(text.document.words)), None):
        raise UserError(
            f"The words of {called(foreign.name)} do not look like English. A language model's "
            "referents come from English pronouns and determiners, so they serve no other "
            "language. For that, train an entity model on a corpus in it."
        )


class WordingReferents:
    reads_nested = True

    def __init__(self, network: "Network", weights: Weights, about: str) -> None:
        self._network, self._weights = network, weights
        self.about: dict[str, object] = {"referent_weights": about}

    @cached_property
    def reader(self) -> FormReader:
        return FormReader(self._network)

    def agreeing(
        self, texts: Sequence[Text], questions: Sequence[Question]
    ) -> list[list[int] | None]:
        """Return, for each question, the entities that its pronoun could mean.

        That goes by person, gender, number and the clause's subject, and not by what is likely.
        It is None for a pronoun such as "that", which agrees with anything.
        """
        agreement = read_agreement(self.reader, nouns_in(texts))
        found = []
        for text, place, wording in questions:
            entities = EntityTracker(texts[text], self.reader, agreement)
            entities.read_to(place)
            pronoun = said_pronoun(wording_of(wording), texts[text].document.words[place + 1 :])
            found.append(entities.agreeing(pronoun, place) if pronoun else None)
        return found

    def at(
        self, texts: Sequence[Text], questions: Sequence[Question], whole_phrases: bool
    ) -> Iterator[ReferentForecast]:
        """It has no `p_mention`: a likely "the" or "it" need not start one."""
        require_english(texts)
        weights = self._weights.tensors()
        found = read(self.reader, texts, questions)
        for numbers, entities, candidates in batches(texts, questions, found, whole_phrases):
            bounds = np.cumsum([1 + len(each) for each in entities])[:-1]
            parts = (
                np.split(each.double().numpy(), bounds) for each in predict(candidates, weights)
            )
            for number, known, prior, p_pronoun, _, given_wording in zip(
                numbers, entities, *parts, strict=True
            ):
                joint = given_wording if questions[number].wording else prior
                yield ReferentForecast(number, known, joint / joint.sum(), np.nan, p_pronoun)
