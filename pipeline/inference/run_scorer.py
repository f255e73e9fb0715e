"""The `Scorer` of a model that the pipeline trained, on any backbone and with any tokens."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any

import numpy as np

from pipeline.base.terminal import progress
from pipeline.inference.branches import Branch, BranchOptions, BranchScores, score_branches
from pipeline.inference.expectations import expectations, work
from pipeline.inference.marginal import FilterSettings
from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.sampling import SamplingSettings, continue_prompts
from pipeline.models._copying import CopyingModel
from pipeline.text.raw import Token
from pipeline.text.spacing import usual_spacing
from pipeline.text.splitting import sentences_of
from pipeline.text.texts import Text
from pipeline.tokens.encoding import FIRST_ENTITY, NONE, EncodedDocument
from pipeline.tokens.texts import encode_text
from pipeline.tokens.to_words import ColumnArrays


class RunScorer:
    """The `Scorer` of a `TrainedModel`."""

    reads_both_ways = False

    def __init__(self, trained: TrainedModel) -> None:
        self.trained, self.name, self.tokeniser = trained, trained.run.name, trained.vocabulary
        self.about: dict[str, object] = {}
        self._model, self.device = trained.model, trained.model.device
        backbone: Any = trained.model.backbone
        is_plain = self._model.is_untouched and not isinstance(self._model, CopyingModel)
        self.untouched_network = backbone.network() if is_plain else None

    def predict(
        self, documents: list[EncodedDocument], runs: Sequence[FilterSettings], top: int
    ) -> ColumnArrays:
        """Return each token's loss `nll_marginal` in nats, and a summary of its distribution.

        The columns are those of `expectations`, such as the `entropy` and the `top` likeliest
        tokens. They have a row per token, and one more after each document.
        """
        documents = [
            document.with_one_more()
            for document in self._model.backbone.with_frozen_states(documents)
        ]
        with progress(work(self._model, documents)) as bar:
            return expectations(self._model, documents, runs, top, bar.update)

    def continuations(
        self,
        documents: list[EncodedDocument],
        branches: Sequence[Sequence[Branch]],
        options: BranchOptions,
    ) -> list[BranchScores]:
        """Return the log probability of each continuation (branch) of all documents, in order."""
        if self._model.settings.source:  # only such a run loads transformers
            from pipeline.inference.pretrained import with_frozen_states

            documents, branches = with_frozen_states(self._model, documents, branches)
        return list(chain(*score_branches(self._model, documents, branches, options)))

    def samples(
        self, requests: Sequence[tuple[Text, SamplingSettings]], advance: Callable[[int], object]
    ) -> list[list[Token]]:
        """Return the words drawn after each prompt. `advance` is told of each finished sample.

        Each is drawn alone, since a batch would round differently and so draw other words.
        """
        samples = []
        for prompt, settings in requests:
            words = self._sample(prompt, settings)
            samples.append(self._first_sentence(words) if settings.stops_at_sentence_end else words)
            advance(1)
        return samples

    def _first_sentence(self, words: list[Token]) -> list[Token]:
        """Return those of `words` that finish the prompt's sentence, or else make the next one."""
        if not self.tokeniser.roles.spacing:
            return [word for word in words if word.sentence == words[0].sentence]
        # A pretrained network's tokens end no sentence, so the words are split as a text's are.
        spaces = usual_spacing([token.word for token in words], [0])
        written = [token.word + " " * space for token, space in zip(words, spaces, strict=True)]
        first = next(sentences_of("".join(written), self.tokeniser), None)
        starts = np.cumsum([0, *map(len, written)])
        return words[: starts.searchsorted(first[-1].end)] if first else words

    def _sample(self, prompt: Text, settings: SamplingSettings) -> list[Token]:
        """Return the words drawn after one prompt, each with its sentence and entity.

        The prompt's entities keep their numbers, and new ones are numbered on from the highest.
        """
        roles, sentences = self.tokeniser.roles, len(prompt.document.sentence_starts)
        encoded = EncodedDocument(0, np.zeros(0, np.int32), np.zeros((0, 3), np.int32), roles)
        if prompt.document.words:
            encoded = encode_text(prompt, 0, self.tokeniser)
        if roles.spacing:  # no token ends a sentence, so the sample counts them from 0
            first_sentence = max(0, sentences - 1)
        else:  # the model decides where the prompt's last sentence ends
            first_sentence, encoded = 0, replace(encoded, tokens=encoded.tokens[:-1])
        # The model numbers entities in order of appearance, so map its numbers back to the
        # prompt's.
        prompt_entities = list(dict.fromkeys(mention.entity for mention in prompt.kept))
        numbers, unused_numbers = (
            dict(enumerate(prompt_entities, FIRST_ENTITY)),
            count(max(prompt_entities, default=0) + 1),
        )
        words, prompts = [], self._model.backbone.with_frozen_states([encoded])
        for drawn in continue_prompts(self._model, prompts, settings)[0]:
            if drawn.entity != NONE and drawn.entity not in numbers:
                numbers[drawn.entity] = next(unused_numbers)
            word, sentence = self.tokeniser.join(drawn.tokens), first_sentence + drawn.sentence
            words.append(Token(word, sentence, numbers.get(drawn.entity), drawn.starts_mention))
        return words
