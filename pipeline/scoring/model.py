"""A loaded model. Commands, tasks and users all call this one class, whatever is behind it."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.base.terminal import progress
from pipeline.config import EvaluateParams, MentionParams
from pipeline.inference.branches import BranchOptions
from pipeline.inference.evaluate import Evaluation, evaluate
from pipeline.inference.expectations import ScoreOptions
from pipeline.inference.marginal import FilterSettings
from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.run_scorer import RunScorer
from pipeline.inference.sampling import SamplingSettings
from pipeline.inference.scorer import CannotDoError, Question, Referents, Scorer
from pipeline.project import defaults
from pipeline.scoring import continuations, mentions
from pipeline.scoring.continuations import Continuation, PlaceInText
from pipeline.scoring.decisions import DecisionReferents
from pipeline.scoring.samples import Stop, as_prompt, sample_table, sampling_settings, to_text
from pipeline.scoring.words import WordScores, word_scores
from pipeline.text.raw import Token, marked_text, plain_text, without_blank
from pipeline.text.texts import Text, under_rules
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.texts import encode_text
from pipeline.tokens.to_words import to_words
from pipeline.tokens.tokeniser import Tokeniser

log = logging.getLogger(__name__)

_MANY_UNKNOWN = 0.25  # OntoGUM's own test split has about 15%
_WORDS_SHOWN = 10


@dataclass(frozen=True)
class Model:
    scorer: Scorer
    referents: Referents | None = None  # None for a plain language model of our own
    rules: MentionParams = defaults.MENTIONS
    learned: np.ndarray | None = None  # digests of its training text, where that is known
    params: EvaluateParams = defaults.EVALUATE  # of the particle filter
    origin: Mapping[str, str] = field(default_factory=dict)  # the `model` as named; its `revision`
    why_no_referents: str = "is a plain language model"

    @classmethod
    def of_run(cls, trained: TrainedModel, params: EvaluateParams = defaults.EVALUATE) -> Self:
        scorer = RunScorer(trained)
        referents = DecisionReferents(scorer) if trained.model.has_entities else None
        return cls(scorer, referents, trained.run.mentions, trained.learned, params)

    @property
    def name(self) -> str:
        return self.scorer.name

    @property
    def vocabulary(self) -> Tokeniser:
        return self.scorer.tokeniser

    @property
    def is_closed(self) -> bool:
        """Whether it reads rare words as <unk>."""
        return self.vocabulary.roles.unknown is not None

    @property
    def has_entities(self) -> bool:
        """Whether its words depend on their referents, so that it can score the two together."""
        return isinstance(self.referents, DecisionReferents)

    @property
    def about(self) -> dict[str, Any]:
        """What outputs record of it."""
        own = {"model": self.name, "revision": None} | self.scorer.about | dict(self.origin)
        return own | (self.referents.about if self.referents else {})

    # What was loaded from the hub. They are None for a model folder.
    revision = property(lambda self: self.scorer.about.get("revision"))
    context = property(lambda self: self.scorer.about.get("context"))
    stride = property(lambda self: self.scorer.about.get("stride"))

    def encode(self, texts: Sequence[Text]) -> list[EncodedDocument]:
        if not texts or not all(text.document.words for text in texts):
            raise UserError("There are no words to score.")
        documents = [encode_text(text, n, self.vocabulary) for n, text in enumerate(texts)]
        if not all(map(len, documents)):
            raise UserError(f"A text has nothing that the tokeniser of {self.name} can read.")
        return documents

    # Words

    def score(
        self, texts: Sequence[Text], repeats: int, top: int = 0, space_correction: bool = True
    ) -> WordScores:
        """A row per word, with entities summed out."""
        documents = self.encode(texts)
        rows = self.scorer.predict(documents, ScoreOptions(self._filter, repeats, top))
        stops, parts = np.cumsum([len(each) + 1 for each in documents]), []
        for text, document, stop in zip(texts, documents, stops, strict=True):
            own = {name: values[stop - len(document) - 1 : stop] for name, values in rows.items()}
            parts.append(to_words(document, own, text.breaks_off, space_correction))
        words = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self._warn_of_unknown(words["unknown"].mean())
        return word_scores(texts, words, self.vocabulary.names() if top else [])

    def evaluate(self, texts: Mapping[int, Text], states: Path | None = None) -> Evaluation:
        """The report's rows for texts by their numbers. `states` may hold a frozen network's."""
        documents = [encode_text(text, number, self.vocabulary) for number, text in texts.items()]
        is_labelled = all(text.mentions is not None for text in texts.values())
        trained = self.scorer.trained
        return evaluate(
            trained.model, trained.with_states(documents, states), self.params, is_labelled
        )

    def log_probability(
        self, text: str, *, particles: int | None = None, seed: int | None = None
    ) -> float:
        """The natural log of p(`text`), with entities summed out. `score` gives it by word."""
        if self.scorer.reads_both_ways:
            raise CannotDoError(
                f"{self.name} is a masked model, which gives a text no probability."
            )
        texts = [plain_text("text", text, self.vocabulary, False)]
        model = self.with_filter(particles, seed)
        words = model.score(texts, defaults.REPEATS, space_correction=False).table
        return -float(words["surprisal"].sum() + words["end_surprisal"].sum()) * math.log(2)

    def log_probabilities(
        self,
        texts: Sequence[Text],
        wanted: Sequence[Continuation],
        *,
        likeliest: bool = False,
        start_token: bool = True,
    ) -> pd.DataFrame:
        """A row per continuation, given the words before it, as docs/extending.md describes.

        An entity model is also given the earlier mentions of annotated texts. Only an `hf:` model
        can do without its start token.
        """
        is_labelled = all(text.mentions is not None for text in texts)
        options = BranchOptions(self._filter, is_labelled, likeliest, start_token)
        return continuations.continuation_table(self.scorer, texts, wanted, options)

    # Referents

    def as_read(self, texts: Sequence[Text]) -> list[Text]:
        """`texts` with all mentions kept that the model can read, whatever its rules drop."""
        if not self.require_referents().reads_nested:
            return list(texts)
        return list(map(mentions.with_all_kept, texts))

    def next_referents(self, texts: Sequence[Text], places: Sequence[PlaceInText]) -> pd.DataFrame:
        """A row per place and entity, which is empty for a new one.

        It is about the whole phrase that starts there, given the mentions that the rules keep.
        """
        questions = [Question(*place) for place in places]
        return mentions.referent_table(self.require_referents().at(texts, questions, True))

    def referents_after(self, texts: Sequence[Text]) -> pd.DataFrame:
        """For each text, a row for a new entity and one for each that it marks.

        A text that ends in a mention such as `[She]?` asks whom that wording means.
        """
        referents, texts = self.require_referents(), self.as_read(texts)
        if not texts or not all(text.document.words for text in texts):
            raise UserError("There are no words to score.")
        self.require_known(texts)
        prefixes, questions = zip(*map(mentions.question_after, count(), texts), strict=True)
        mentions.require_readable(self.name, self.rules, texts)
        if unmarked := sum(not text.kept for text in prefixes):
            message = "%d prefix(es) mark no mention as in [Mary]1, so only `new` is left."
            log.warning(message, unmarked)
        found = mentions.referent_table(referents.at(prefixes, questions, False))
        return mentions.named_referents(prefixes, found)

    def next_referent(self, prefix: str) -> pd.DataFrame:
        """A row for a new entity, and one for each that `prefix` marks, as in `[Mary]1`.

        `probability` is the entity's if a mention comes next, and `p_mention` that one does.
        """
        text = under_rules(self._marked(prefix, "the prefix"), self.rules)
        return self.referents_after([text]).drop(columns="document")

    def score_mentions(self, texts: Sequence[Text], whole_phrases: bool = False) -> pd.DataFrame:
        """A row per mention, given the earlier ones as annotated.

        With `whole_phrases`, every model reads only the mentions that its rules keep.
        """
        referents = self.require_referents()
        mentions.require_answers(texts)
        texts = texts if whole_phrases else self.as_read(texts)
        if dropped := sum(len(text.mentions or ()) - len(text.kept) for text in texts):
            log.info(
                "%d mention(s) have no row: %s.", dropped, mentions.why_dropped(texts, self.rules)
            )
        questions = [Question(n, each.first) for n, text in enumerate(texts) for each in text.kept]
        return mentions.mention_table(texts, referents.at(texts, questions, whole_phrases))

    # Samples

    def generate(
        self,
        prompt: str = "",
        *,
        length: int | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        top_p: float | None = None,
        stop: Stop | None = None,
    ) -> pd.DataFrame:
        """A row per word of `prompt`, and per word that the model adds."""
        text = self.as_prompt(self._marked(prompt, "the prompt"))
        settings = sampling_settings(length, temperature, seed, top_p, stop)
        return sample_table(text, self.samples([(text, settings)])[0])

    def sample(
        self,
        prompt: str = "",
        *,
        length: int | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        top_p: float | None = None,
        stop: Stop | None = None,
    ) -> str:
        """`prompt` and `length` more words, with mentions marked."""
        options: Any = {"length": length, "temperature": temperature, "top_p": top_p, "stop": stop}
        return to_text(self.generate(prompt, seed=seed, **options))

    def as_prompt(self, text: Text) -> Text:
        """Return `text` with each of its marks, or raise UserError if the model cannot read one."""
        return as_prompt(text, reads_marks=self.has_entities)

    def samples(self, requests: Sequence[tuple[Text, SamplingSettings]]) -> list[list[Token]]:
        """Return the words that the model adds to each prompt, under that prompt's settings."""
        self._warn_of_unknown_in(list({id(text): text for text, _ in requests}.values()))
        with progress(len(requests), "Sampling") as bar:
            return self.scorer.samples(requests, bar.update)

    # What it can do

    def with_filter(self, particles: int | None, seed: int | None = None) -> Self:
        seeds = None if seed is None else [seed]
        return replace(
            self,
            params=defaults.with_arguments(self.params, particles=particles, filter_seeds=seeds),
        )

    def require_referents(self) -> Referents:
        if self.referents is None:
            raise CannotDoError(f"{self.name} {self.why_no_referents}: it predicts no referents.")
        return self.referents

    def require_known(self, texts: Sequence[Text]) -> None:
        """For an answer that is about particular words, and so cannot do with <unk>."""
        if unknown := list(dict.fromkeys(self._unknown(texts))):
            more = f" and {len(unknown) - _WORDS_SHOWN:,} more" * (len(unknown) > _WORDS_SHOWN)
            shown = ", ".join(map(quoted, unknown[:_WORDS_SHOWN]))
            raise CannotDoError(
                f"{self.name} does not know {shown}{more}, "
                "and would answer alike for any rare word. A model with pieces or on a pretrained "
                "network can spell every word, as can hf:NAME. In a project, `entitylm add "
                "entity_pointer_pieces && dvc repro` trains one."
            )

    @property
    def _filter(self) -> FilterSettings:
        params = self.params
        return FilterSettings(params.particles, params.resample_below, params.filter_seeds[0])

    def _marked(self, marked: str, what: str) -> Text:
        return marked_text(
            "text",
            without_blank(marked.encode(errors="replace").decode()),
            self.vocabulary,
            False,
            what,
        )

    def _unknown(self, texts: Sequence[Text]) -> list[str]:
        pairs = zip(texts, self.encode(texts), strict=True) if self.is_closed else ()
        return [
            word
            for text, each in pairs
            for word, token in zip(
                text.document.words, each.tokens[each.tokens_before_words()], strict=True
            )
            if token == each.roles.unknown
        ]

    def _warn_of_unknown_in(self, prompts: Sequence[Text]) -> None:
        if texts := [each for each in prompts if each.document.words]:
            words = sum(len(each.document.words) for each in texts)
            self._warn_of_unknown(len(self._unknown(texts)) / words)

    def _warn_of_unknown(self, share: float) -> None:
        if share > _MANY_UNKNOWN:
            log.warning(
                "Warning: %.0f%% of the words are unknown to the model. It reads them all as "
                "<unk>, whose surprisal says little about any one of them.",
                100 * share,
            )
