"""A language model with all that it needs to answer questions about texts.

A `Predictor` joins a `Scorer`, which gives the probabilities of tokens, to the model's `Referents`,
which say who is mentioned next. It works on `Text`s, which are already split into words. The
functions in `api/` and the tasks call it. Users hold a `Model`, which wraps one.

A mention's *referent* is the entity that it refers to. A model's *mention rules* decide which
annotated mentions are *kept*, and so reach the model.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Self

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.base.terminal import progress
from pipeline.config import EvaluateParams, MentionParams
from pipeline.inference.branches import BranchOptions
from pipeline.inference.evaluate import filter_plan
from pipeline.inference.marginal import FilterSettings
from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.run_scorer import RunScorer
from pipeline.inference.sampling import SamplingSettings
from pipeline.inference.scorer import CannotDoError, Question, Referents, Scorer
from pipeline.project import defaults
from pipeline.scoring import continuations, mentions
from pipeline.scoring.continuations import Continuation, PlaceInText
from pipeline.scoring.decisions import DecisionReferents
from pipeline.scoring.samples import as_prompt, sample_table, sampling_settings, to_text
from pipeline.scoring.words import WordScores, word_scores
from pipeline.text.raw import Token, marked_text, plain_text, without_blank
from pipeline.text.texts import Text
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.texts import encode_text
from pipeline.tokens.to_words import to_words
from pipeline.tokens.tokeniser import Tokeniser

log = logging.getLogger(__name__)

# A larger share of unknown words earns a warning. OntoGUM's own test split has about 15%.
_MANY_UNKNOWN = 0.25
_UNKNOWN_WORDS_SHOWN = 10


@dataclass(frozen=True)
class Predictor:
    """A model of ours or from Hugging Face, which scores words and referents and draws samples."""

    scorer: Scorer
    referents: Referents | None = None  # It is None if the model predicts no referents.
    rules: MentionParams = defaults.MENTIONS
    learned: np.ndarray | None = None  # Digests of its training text, or None if that is unknown.
    params: EvaluateParams = defaults.EVALUATE  # These set up the particle filter.
    # For outputs to record: under `model`, the name that the user gave, and perhaps a `revision`.
    origin: Mapping[str, str] = field(default_factory=dict)
    why_no_referents: str = "is a plain language model"  # In a message, it follows the name.

    @classmethod
    def of_run(cls, trained: TrainedModel, params: EvaluateParams = defaults.EVALUATE) -> Self:
        """Return the predictor for a model that the pipeline trained."""
        scorer = RunScorer(trained)
        referents = DecisionReferents(scorer) if trained.model.has_entities else None
        return cls(scorer, referents, trained.run.mentions, trained.learned, params)

    def with_filter(self, particles: int | None, seed: int | None = None) -> Self:
        """Return a copy whose particle filter has these settings. None leaves one as it is."""
        seeds = None if seed is None else [seed]
        params = defaults.with_arguments(self.params, particles=particles, filter_seeds=seeds)
        return replace(self, params=params)

    @property
    def name(self) -> str:
        """Return the run's name, or the model's name on Hugging Face."""
        return self.scorer.name

    @property
    def vocabulary(self) -> Tokeniser:
        """Return the tokeniser, which turns words into the model's tokens."""
        return self.scorer.tokeniser

    @property
    def is_closed(self) -> bool:
        """Return whether its vocabulary is closed, so that it reads rare words as <unk>."""
        return self.vocabulary.roles.unknown is not None

    @property
    def has_entities(self) -> bool:
        """Return whether it is an entity model, whose words depend on their referents."""
        return isinstance(self.referents, DecisionReferents)

    @property
    def about(self) -> dict[str, Any]:
        """Return the facts by which result tables identify the model, as a dict.

        It has the name under `model`, the `revision` (None if it has none), and any options.
        """
        facts = {"model": self.name, "revision": None} | self.scorer.about | dict(self.origin)
        return facts | (self.referents.about if self.referents else {})

    @property
    def _filter(self) -> FilterSettings:
        """Return the settings, such as size and seed, of the particle filter's main run."""
        return filter_plan(self.params)[0]

    # Scoring words

    def encode(self, texts: Sequence[Text]) -> list[EncodedDocument]:
        """Return each text as the model's tokens. Raise UserError if one has none."""
        _require_words(texts)
        documents = [
            encode_text(text, number, self.vocabulary) for number, text in enumerate(texts)
        ]
        if not all(map(len, documents)):
            raise UserError(f"A text has nothing that the tokeniser of {self.name} can read.")
        return documents

    def score(
        self, texts: Sequence[Text], repeats: int, top: int = 0, space_correction: bool = True
    ) -> WordScores:
        """Return a row per word with its surprisal in bits, with entity labels summed out.

        `repeats` runs of the particle filter are pooled, and each row names the `top` likeliest
        tokens. With `space_correction`, a word pays for the space after it, not the one before.
        """
        documents = self.encode(texts)
        token_rows = self.scorer.predict(documents, self._filter.repeated(repeats), top)
        word_rows, start = [], 0
        for text, document in zip(texts, documents, strict=True):
            stop = start + len(document) + 1  # One more forecast follows the last token.
            of_text = {name: column[start:stop] for name, column in token_rows.items()}
            word_rows.append(to_words(document, of_text, text.breaks_off, space_correction))
            start = stop
        words = {name: np.concatenate([rows[name] for rows in word_rows]) for name in word_rows[0]}
        _warn_if_many_unknown(words["unknown"].mean())
        return word_scores(texts, words, self.vocabulary.names() if top else [])

    def log_probability(
        self, text: str, *, particles: int | None = None, seed: int | None = None
    ) -> float:
        """Return the natural logarithm of the probability of `text`, with entities summed out."""
        if self.scorer.reads_both_ways:
            raise CannotDoError(
                f"{self.name} is a masked model, which gives a text no probability."
            )
        texts = [plain_text("text", text, self.vocabulary, False)]
        scores = self.with_filter(particles, seed).score(
            texts, defaults.REPEATS, space_correction=False
        )
        bits = scores.table["surprisal"].sum() + scores.table["end_surprisal"].sum()
        return -float(bits) * math.log(2)

    def log_probabilities(
        self,
        texts: Sequence[Text],
        wanted: Sequence[Continuation],
        *,
        likeliest: bool = False,
        start_token: bool = True,
    ) -> pd.DataFrame:
        """Return a row for each `wanted` continuation, given the words of its text before it.

        Each text is read only once. An entity model is also given the earlier mentions, if all
        texts are annotated. Only an `hf:` model can do without its `start_token`. The columns are:

            log_probability: The natural logarithm of the continuation's probability, given its
                entity if it names one.
            log_referent: The same for that entity, given that a mention comes. NaN if it has none.
            is_likeliest: Whether each token was the model's best guess. Ask for it by `likeliest`.
            unknown: Whether the model read any of its words as <unk>.
        """
        is_labelled = all(text.mentions is not None for text in texts)
        options = BranchOptions(self._filter, is_labelled, likeliest, start_token)
        return continuations.continuation_table(self.scorer, texts, wanted, options)

    # Predicting referents

    def require_referents(self) -> Referents:
        """Return the part that predicts who is mentioned next, or raise CannotDoError."""
        if self.referents is None:
            raise CannotDoError(f"{self.name} {self.why_no_referents}: it predicts no referents.")
        return self.referents

    def with_readable_mentions(self, texts: Sequence[Text]) -> list[Text]:
        """Return `texts` with mentions that preprocessing dropped restored, if the model allows.

        A pretrained model can read such mentions, for example nested ones. For an entity model the
        texts stay as they are.
        """
        if not self.require_referents().reads_nested:
            return list(texts)
        return list(map(mentions.with_all_kept, texts))

    def next_referents(self, texts: Sequence[Text], places: Sequence[PlaceInText]) -> pd.DataFrame:
        """Return each entity's `probability` of being the one mentioned at each of `places`.

        There is a row per `place`, which is an index into `places`, and per `entity`, which is
        empty for a new one. The question is about the whole phrase that starts there, given the
        kept mentions before it.
        """
        questions = [Question(*place) for place in places]
        return mentions.referent_table(self.require_referents().at(texts, questions, True))

    def referents_after(self, texts: Sequence[Text]) -> pd.DataFrame:
        """Return each entity's `probability` of being mentioned next, at the end of each text.

        A text gets a row for a new entity, and one for each entity that it marks. A text that
        ends in a mention such as `[She]?` asks whom that wording means.
        """
        referents, texts = self.require_referents(), self.with_readable_mentions(texts)
        _require_words(texts)
        self.require_known(texts)
        prefixes, questions = zip(*map(mentions.question_after, count(), texts), strict=True)
        mentions.require_readable(self.name, self.rules, texts)
        if unmarked := sum(not text.kept for text in prefixes):
            message = "%d prefix(es) mark no mention as in [Mary]1, so only `new` is left."
            log.warning(message, unmarked)
        forecasts = mentions.referent_table(referents.at(prefixes, questions, False))
        return mentions.named_referents(prefixes, forecasts)

    def score_mentions(self, texts: Sequence[Text], whole_phrases: bool = False) -> pd.DataFrame:
        """Return a row per mention with its referent's probability, given the earlier mentions.

        With `whole_phrases`, every model reads only the mentions that its rules keep, and the
        question at "her dog" is about the dog, never its owner.
        """
        referents = self.require_referents()
        mentions.require_answers(texts)
        if not whole_phrases:
            texts = self.with_readable_mentions(texts)
        if dropped := sum(len(text.mentions or ()) - len(text.kept) for text in texts):
            reasons = mentions.why_dropped(texts, self.rules)
            log.info("%d mention(s) have no row: %s.", dropped, reasons)
        questions = [
            Question(number, mention.first)
            for number, text in enumerate(texts)
            for mention in text.kept
        ]
        return mentions.mention_table(texts, referents.at(texts, questions, whole_phrases))

    # Drawing samples

    def read_marked(self, marked: str, what: str) -> Text:
        """Return a string that marks mentions as in `[Mary]1` as a `Text` to be continued.

        `what` is how an error calls the string, such as "the prompt".
        """
        encodable = marked.encode(errors="replace").decode()  # A lone surrogate becomes "?".
        return marked_text("text", without_blank(encodable), self.vocabulary, False, what)

    def as_prompt(self, text: Text) -> Text:
        """Return `text` as a prompt, which keeps every mention that is marked as in `[Mary]1`.

        Raise UserError if the model cannot read one.
        """
        return as_prompt(text, reads_marks=self.has_entities)

    def samples(self, requests: Sequence[tuple[Text, SamplingSettings]]) -> list[list[Token]]:
        """Return the words that the model adds to each prompt, under that prompt's settings."""
        prompts = list({id(text): text for text, _ in requests if text.document.words}.values())
        if prompts:
            word_count = sum(len(prompt.document.words) for prompt in prompts)
            _warn_if_many_unknown(len(self._unknown_words(prompts)) / word_count)
        with progress(len(requests), "Sampling") as bar:
            return self.scorer.samples(requests, bar.update)

    def generate(self, prompt: str, settings: SamplingSettings) -> pd.DataFrame:
        """Sample one continuation of `prompt`, and return a table with a row per word of both.

        The columns are `word`, `sentence`, `entity`, `starts_mention` and `generated`, which is
        false for the prompt's words.
        """
        text = self.as_prompt(self.read_marked(prompt, "the prompt"))
        return sample_table(text, self.samples([(text, settings)])[0])

    def sample(self, prompt: str = "", **settings: Any) -> str:
        """Return `prompt` and a random continuation, with any mentions in numbered brackets.

        `settings` are those of `Model.sample`.
        """
        return to_text(self.generate(prompt, sampling_settings(**settings)))

    # Words outside the vocabulary

    def require_known(self, texts: Sequence[Text]) -> None:
        """Raise CannotDoError if the model would read any word of `texts` as <unk>.

        Call it before a question whose answer depends on particular words, such as names.
        """
        unknown = list(dict.fromkeys(self._unknown_words(texts)))
        if not unknown:
            return
        shown = ", ".join(map(quoted, unknown[:_UNKNOWN_WORDS_SHOWN]))
        if len(unknown) > _UNKNOWN_WORDS_SHOWN:
            shown += f" and {len(unknown) - _UNKNOWN_WORDS_SHOWN:,} more"
        raise CannotDoError(
            f"{self.name} does not know {shown}, "
            "and would answer alike for any rare word. A model with pieces or on a pretrained "
            "network can spell every word, as can hf:NAME. In a project, `entitylm add "
            "entity_pointer_pieces && dvc repro` trains one."
        )

    def _unknown_words(self, texts: Sequence[Text]) -> list[str]:
        """Return each word of `texts` that the model reads as <unk>, as often as it occurs."""
        if not self.is_closed:
            return []
        unknown = []
        for text, document in zip(texts, self.encode(texts), strict=True):
            first_tokens = document.tokens[document.tokens_before_words()]
            for word, token in zip(text.document.words, first_tokens, strict=True):
                if token == document.roles.unknown:
                    unknown.append(word)
        return unknown


def _require_words(texts: Sequence[Text]) -> None:
    """Raise UserError if there is no text, or if one has no words."""
    if not texts or not all(text.document.words for text in texts):
        raise UserError("There are no words to score.")


def _warn_if_many_unknown(share: float) -> None:
    """Log a warning if this share of unknown words is so large that the scores mean little."""
    if share > _MANY_UNKNOWN:
        log.warning(
            "Warning: %.0f%% of the words are unknown to the model. It reads them all as "
            "<unk>, whose surprisal says little about any one of them.",
            100 * share,
        )
