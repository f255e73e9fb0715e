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
from pipeline.wordings.candidates import (
    ask_language_model,
    candidate_batches,
    noun_wordings,
    pronoun_in_context,
)
from pipeline.wordings.entities import EntityTracker, read_agreement
from pipeline.wordings.equations import predict
from pipeline.wordings.reader import FormReader
from pipeline.wordings.terms import Weights

if TYPE_CHECKING:
    from pipeline.backbones._network import Network


def require_english(texts: Sequence[Text]) -> None:
    """Raise UserError for the first of `texts` that does not look like English."""
    for text in texts:
        if not is_english(text.document.words):
            raise UserError(
                f"The words of {called(text.name)} do not look like English. A language model's "
                "referents come from English pronouns and determiners, so they serve no other "
                "language. For that, train an entity model on a corpus in it."
            )


class WordingReferents:
    """A predictor of who is mentioned next, made of a language model and fitted weights."""

    reads_nested = True

    def __init__(self, network: "Network", weights: Weights, about: str) -> None:
        """Keep the network and its weights. `about` names the weights in the outputs."""
        self._network, self._weights = network, weights
        self.about: dict[str, object] = {"referent_weights": about}

    @cached_property
    def reader(self) -> FormReader:
        """Return the network wrapped as a `FormReader`, which is built only once.

        It gives the probabilities of a mention's first tokens, such as "she" or "the miller".
        """
        return FormReader(self._network)

    def at(
        self, texts: Sequence[Text], questions: Sequence[Question], whole_phrases: bool
    ) -> Iterator[ReferentForecast]:
        """Yield one distribution per question, over which entity is mentioned at its word.

        A question names a text and a word in it, and the results come in that order. Each covers a
        new entity and then the known ones. If a question gives the mention's words, the
        probabilities are conditional on them. With `whole_phrases`, "her dog" is about the dog, and
        never its owner. `p_mention`, the chance of any mention there, is always NaN, since a likely
        "the" or "it" need not start one.
        """
        require_english(texts)
        weights = self._weights.tensors()
        answers = ask_language_model(self.reader, texts, questions)
        for batch in candidate_batches(texts, questions, answers, whole_phrases):
            prediction = predict(batch.candidates, weights)
            prior = prediction.probability.double().numpy()
            given_wording = prediction.given_wording.double().numpy()
            p_pronoun = prediction.p_pronoun.double().numpy()
            first_row = 0
            for number, entities in zip(batch.questions, batch.entities, strict=True):
                rows = slice(first_row, first_row + 1 + len(entities))
                first_row = rows.stop
                probability = given_wording[rows] if questions[number].wording else prior[rows]
                probability = probability / probability.sum()  # again, now in float64
                yield ReferentForecast(number, entities, probability, np.nan, p_pronoun[rows])

    def agreeing(
        self, texts: Sequence[Text], questions: Sequence[Question]
    ) -> list[list[int] | None]:
        """Return, for each question, the numbers of the entities that its pronoun could mean.

        That goes by person, gender, number and the clause's subject, and not by what is likely.
        An item is None if the wording is no pronoun, if it agrees with anything, as "that" does,
        or if no entity fits but some are only doubtful.
        """
        agreement = read_agreement(self.reader, noun_wordings(texts))
        possible = []
        for number, place, words in questions:
            text = texts[number]
            tracker = EntityTracker(text, self.reader, agreement)
            tracker.read_to(place)
            pronoun = pronoun_in_context(wording_of(words), text.document.words[place + 1 :])
            possible.append(tracker.agreeing(pronoun, place) if pronoun else None)
        return possible
