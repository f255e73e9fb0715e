"""params.yaml as typed, validated settings.

The classes named `...Params` mirror the sections of params.yaml, whose comments explain each key.
pipeline/more_entries.yaml does the same for the optional sections `pretrained` and `resolvers`.
The classes named `...Settings` hold what is in force for one run, once its own entry has been
applied. A run is an entry under `runs`: a model with its settings, which is trained once per seed.

A setting has a default here only if a released params.yaml or model folder lacks it, or if it
is an optional key of an entry in one of the optional sections.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pipeline.base.errors import UserError
from pipeline.base.files import read_json
from pipeline.base.plugins import names_in
from pipeline.base.validation import read_yaml, validate

# Past these, a setting would exhaust any machine's memory. They do not bind a stored model.
LIMITS = {
    "hidden": 16_384,
    "layers": 100,
    "pieces": 1_000_000,
    "attention_span": 100_000,
    "feed_forward_factor": 100,
    "distance_buckets": 1_000,
    "batch_size": 100_000,
    "window": 100_000,
    "max_length": 10_000,
    "threads": 4_096,
    "processes": 1_024,
    "resamples": 100_000,
    "calibration_bins": 1_000,
}
_LARGEST_COUNT = 2**62  # This limits any other count, as PyTorch's integers have 64 bits.


def _distinct(values: list[int]) -> list[int]:
    """Return `values` unchanged, or raise ValueError if one of them appears twice."""
    if len(set(values)) < len(values):
        raise ValueError("each value may appear only once")
    return values


def _rising(bounds: list[int]) -> list[int]:
    """Return `bounds` unchanged, or raise ValueError unless it is two rising numbers."""
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise ValueError("it should be [FROM, TO], with FROM below TO")
    return bounds


def _plain_name(name: str) -> str:
    """Return `name` unchanged, or raise ValueError unless it is safe in a path and a command."""
    # The name becomes part of a stage name, a path and a shell command.
    if not re.fullmatch(r"[A-Za-z]\w*(-\w+)*", name, re.ASCII):
        raise ValueError("a name starts with a letter and holds letters, digits, _ and -")
    return name


PlainName = Annotated[str, AfterValidator(_plain_name)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Seeds = Annotated[list[Seed], Field(min_length=1), AfterValidator(_distinct)]
Share = Annotated[float, Field(gt=0, lt=1)]
DropRate = Annotated[float, Field(ge=0, lt=1)]
Portion = Annotated[float, Field(gt=0, le=1)]
PathSetting = Annotated[str, Field(min_length=1)]
Device = Literal["auto", "cpu", "cuda", "mps"]
# The models train on a further corpus first (pretrain) or along with the main one (train), choose
# their best epoch on it (dev), or only take their tokens from it (vocabulary).
CorpusRole = Literal["pretrain", "train", "dev", "vocabulary"]
# These are numbers of a pretrained network's layers, where 0 is its embeddings.
Layers = Annotated[list[NonNegativeInt], AfterValidator(_distinct)]
_Size = Annotated[int, Field(ge=2, le=16_384)]


class Section(BaseModel):
    """A group of settings that refuses unknown keys and values of the wrong type."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class CorpusParams(Section):
    """The section `corpus`: where the main corpus is, and how it is read and split."""

    source: PathSetting
    on_error: Literal["fail", "skip"]
    drop_unannotated_files: bool
    dev_share: Share
    test_share: Share
    split_seed: Seed

    @model_validator(mode="after")
    def _leave_room_for_training(self) -> Self:
        """Return these settings, or raise ValueError if they leave no documents to train on."""
        if self.dev_share + self.test_share >= 1:
            raise ValueError("dev_share and test_share must add up to less than 1")
        return self


class SourcePart(Section):
    """A corpus, or a part of one. Each entry of `test_corpora` is one of these."""

    source: PathSetting
    # None takes the split that suits the entry's use, such as `test` for a test corpus.
    split: Literal["train", "dev", "test", "all"] | None = None
    # [FROM, TO] takes, of each plain text, the paragraphs that begin in that range of words.
    words: Annotated[list[NonNegativeInt], AfterValidator(_rising)] | None = None


class MoreCorpus(SourcePart):
    """An entry of `corpora`: a corpus that the runs use besides the main one."""

    role: CorpusRole
    share: Portion = 1.0  # the share of its words to train on
    epochs: PositiveInt = 1  # the most epochs of pretraining on it
    # Pretraining takes corpora by rising `order`, since DVC would not notice entries being moved.
    order: int = 1

    @model_validator(mode="after")
    def _fit_the_role(self) -> Self:
        """Return this extra corpus's settings, or raise ValueError if one does not suit its role.

        Only a corpus with the role "pretrain" may set `epochs` or `order`, and only one with
        "pretrain" or "train" may set `share`.
        """
        if (self.epochs, self.order) != (1, 1) and self.role != "pretrain":
            raise ValueError("only the role pretrain has epochs and an order of its own")
        if self.share != 1 and self.role not in ("pretrain", "train"):
            raise ValueError("only the roles pretrain and train take a share")
        return self


def stored_split(role: CorpusRole) -> str:
    """Return the split in which an extra corpus is stored: "dev" for that role, else "train"."""
    return "dev" if role == "dev" else "train"


class CorpusInUse(Section):
    """An entry of `corpora`, as a run's file records it."""

    name: str
    role: CorpusRole
    share: Portion
    epochs: PositiveInt
    digest: str  # of the parts of the corpus that this run uses


class AnnotationParams(SourcePart):
    """An entry of `annotations`: text whose mentions a resolver is to label."""

    resolver: PathSetting  # the resolver that labels the text


class MentionParams(Section):
    """The section `mentions`: the rules for which annotated mentions the models see."""

    drop_singletons: bool
    drop_cross_sentence: bool
    overlap: Literal["outermost", "innermost"]
    max_length: PositiveInt
    one_word: bool
    widen_heads: bool = False


class VocabParams(Section):
    """The section `vocab`: how the vocabulary of whole words is built."""

    min_count: PositiveInt
    lowercase: bool
    fold_numbers: bool
    corpus: PlainName | None = None  # the entry of `corpora` to take the tokens from, if any


class VectorParams(Section):
    """The section `vectors`: the pretrained word vectors that embeddings start from."""

    file: PathSetting

    @property
    def source(self) -> Path | None:
        """Return the path of the file of word vectors, or None if no vectors are used."""
        return None if self.file == "pipeline/sources/no-vectors.txt" else Path(self.file)


class ModelParams(Section):
    """The section `model`: the architecture, for all runs that do not say otherwise."""

    hidden: PositiveInt | None
    layers: PositiveInt
    dropout: DropRate
    input_dropout: DropRate
    embedding_range: PositiveFloat
    tie_embeddings: bool
    word_classes: Annotated[int, Field(ge=2)] | None
    distance_buckets: PositiveInt | None
    backbone: str = "lstm"
    # The smallest vocabulary of pieces has the 256 bytes and two special tokens.
    pieces: Annotated[int, Field(ge=258)] | None = None


class TrainParams(Section):
    """The section `train`: how runs are trained, unless they say otherwise."""

    epochs: PositiveInt | None
    patience: PositiveInt
    corpus_share: Portion = 1.0
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    average_updates: PositiveInt | None = None
    clip_norm: PositiveFloat
    batch_size: PositiveInt
    window: PositiveInt
    mention_weight: NonNegativeFloat
    yes_weight: PositiveFloat
    missed_weight: PositiveFloat | None = None
    choice_weight: NonNegativeFloat
    length_weight: NonNegativeFloat
    warm_start_epochs: NonNegativeInt
    word_vectors: Literal["trained", "frozen", "unused"]
    softmax_precision: Literal["float32", "bfloat16"] = "float32"
    device: Device
    threads: PositiveInt | None
    processes: PositiveInt


class EvaluateParams(Section):
    """The section `evaluate`: the split that is scored, and the particle filter's settings."""

    split: Literal["dev", "test"]
    particles: Annotated[int, Field(gt=0, le=100_000)]
    resample_below: Annotated[float, Field(ge=0, le=1)]
    filter_seeds: Seeds
    fewer_particles: Annotated[list[PositiveInt], AfterValidator(_distinct)]
    device: Device
    threads: PositiveInt | None


class GenerationParams(Section):
    """The section `generation`: how passages are cut, and how the models continue them."""

    passages: PositiveInt
    min_words: PositiveInt
    max_words: PositiveInt
    length: Annotated[int, Field(gt=0, le=100_000)]
    temperature: NonNegativeFloat
    seed: Seed

    @model_validator(mode="after")
    def _leave_room_for_a_cut(self) -> Self:
        """Return these settings, or raise ValueError if `min_words` exceeds `max_words`."""
        if self.min_words > self.max_words:
            raise ValueError("min_words must not exceed max_words")
        return self


class ReportParams(Section):
    """The section `report`: the bootstrap's settings, and how the tables count."""

    resamples: Annotated[int, Field(ge=100)]
    confidence: Share
    seed: Seed
    calibration_bins: Annotated[int, Field(ge=2)]
    mentions_counted_at: Literal["decisions", "tokens"] = "tokens"


class PretrainedParams(Section):
    """An entry of `pretrained`: a Hugging Face language model that runs can build on."""

    name: Annotated[str, Field(min_length=1)]
    context: Annotated[int, Field(ge=2)] | None  # the most tokens that it reads at once
    stride: PositiveInt | None  # the tokens from the start of one window to that of the next
    inner_layers: Layers  # the layers whose states are stored besides the last one's


class PretrainedSource(Section):
    """An entry of `pretrained` as the stage `states` found it, with its defaults filled in."""

    name: str
    revision: str | None  # its commit on the Hugging Face Hub, if it came from there
    context: PositiveInt
    stride: PositiveInt
    inner_layers: Layers
    width: PositiveInt  # the size of the state that its output layer reads
    output_digest: str  # a digest of its output layer
    code_digest: str  # a digest of the code that stored its states


class EncoderParams(Section):
    """A resolver's `encoder`: the frozen Hugging Face model whose states it reads."""

    name: Annotated[str, Field(min_length=1)]
    layers: Annotated[Layers, Field(min_length=1)]
    window: Annotated[int, Field(ge=32)]


class ResolverModel(Section):
    """A resolver's `model`: the sizes of its layers, and how many spans it weighs."""

    word_size: _Size
    span_size: _Size
    pair_size: _Size
    longest_mention: Annotated[int, Field(ge=1, le=1_000)]
    spans_per_word: Annotated[float, Field(gt=0, le=2)]
    antecedents: Annotated[int, Field(ge=1, le=1_000)]
    passage: Annotated[int, Field(ge=16, le=5_000)]
    memory: Annotated[int, Field(ge=1, le=5_000)]
    input_dropout: DropRate
    dropout: DropRate
    quotations: bool = False


class ResolverTraining(Section):
    """A resolver's `train`: its optimiser's settings, and the weights of its losses."""

    epochs: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    clip_norm: PositiveFloat
    mention_weight: NonNegativeFloat
    ranking_weight: NonNegativeFloat = 0.0
    hide_metadata: Annotated[float, Field(ge=0, le=1)]
    seed: Seed


class ResolverParams(Section):
    """An entry of `resolvers`: a coreference resolver to train."""

    encoder: EncoderParams
    model: ResolverModel
    train: ResolverTraining


class TaskParams(Section):
    """An entry of `tasks`, whose key names a file in pipeline/tasks."""

    limit: PositiveInt | None = None  # the most items to use; None uses all
    resolver: PathSetting | None = None  # labels the task's text, in a task that can use mentions
    # A pretrained network's referent weights are first fitted to this many training documents.
    fit_documents: PositiveInt | None = None
    # These Hugging Face models do the task as they are, beside the runs.
    networks: list[PathSetting] = []


class Params(Section):
    """The whole of params.yaml."""

    corpus: CorpusParams
    mentions: MentionParams
    vocab: VocabParams
    vectors: VectorParams
    model: ModelParams
    # These are each backbone's own settings, which the stage `configure` checks.
    backbones: dict[str, dict[str, Any]] = {}
    train: TrainParams
    seeds: Seeds
    # The valid keys of an entry depend on its kind, so `configure` checks them.
    runs: Annotated[dict[PlainName, dict[str, Any]], Field(min_length=1)]
    pretrained: dict[PlainName, PretrainedParams] = {}
    resolvers: dict[PlainName, ResolverParams] = {}
    corpora: dict[PlainName, MoreCorpus] = {}
    test_corpora: dict[PlainName, SourcePart] = {}
    annotations: dict[PlainName, AnnotationParams] = {}
    tasks: dict[PlainName, TaskParams] = {}
    evaluate: EvaluateParams
    generation: GenerationParams
    report: ReportParams

    def corpora_for(self, *roles: CorpusRole) -> dict[str, MoreCorpus]:
        """Return by name the settings of the extra corpora with these `roles`, such as "pretrain".

        They are sorted by their `order` setting, and then by name.
        """
        entries = sorted(self.corpora.items(), key=lambda item: (item[1].order, item[0]))
        return {name: entry for name, entry in entries if entry.role in roles}


class ModelSettings(ModelParams):
    """What it takes to build one run's model, besides the vocabulary's size."""

    hidden: PositiveInt
    kind: str  # the name of the model's file in pipeline/models
    options: dict[str, Any]  # the settings that only this kind has
    backbone_options: dict[str, Any] = {}  # the settings that only its backbone has
    max_mention_length: PositiveInt
    source: PretrainedSource | None = None  # the pretrained network that it builds on, if any


class TrainSettings(TrainParams):
    """How one run is trained: the section `train`, with the run's own entry applied."""

    epochs: PositiveInt


class RunSettings(Section):
    """Everything that is in force for one run. The stage `configure` writes it to data/runs."""

    name: str
    model: ModelSettings
    train: TrainSettings
    mentions: MentionParams
    # The digests make the run's file change, and so make DVC retrain it, when its inputs change.
    code_digest: str  # covers all the code that its training imports
    vectors_digest: str | None  # covers the word vectors that it starts from, if any
    words_digest: str | None = None  # covers the words of the train and dev splits
    mentions_digest: str | None = None  # covers those splits' mentions, if it learns from them
    vocabulary_digest: str | None = None  # covers the vocabulary of whole words, if it uses that
    corpora: list[CorpusInUse] = []  # the entries of `corpora` that it reads
    same_as: str | None = None  # the name of an earlier, identical run, whose model it copies

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return all settings of one model configuration (a run), read from JSON and validated."""
        return validate(cls, read_json(path), str(path))


def load_params(path: Path) -> Params:
    """Return the checked settings in the params.yaml at `path`, or raise UserError."""
    return checked_params(read_yaml(path), str(path))


def checked_params(values: object, file: str) -> Params:
    """Return the `values` of a params.yaml as Params, or raise UserError if any is wrong.

    `file` names their origin in the message.
    """
    params = validate(Params, values, file)
    _check_corpora(params, file)
    tasks = [name.replace("_", "-") for name in names_in("tasks")]
    if unknown := [name for name in params.tasks if name.replace("_", "-") not in tasks]:
        raise UserError(f"{file}: tasks.{unknown[0]} is not a task. Valid: {', '.join(tasks)}.")
    # The limits of a run's own entry are checked when the run is resolved.
    for section, settings in params.model_dump(exclude={"runs", "seeds"}).items():
        check_limits(settings, f"{section}.")
    return params


def _check_corpora(params: Params, file: str) -> None:
    """Raise UserError if the extra corpora in params.yaml have settings that contradict.

    Corpora for pretraining must differ in `order`. `vocab.corpus`, if set, must name one that has
    the role vocabulary, pretrain or train, and no other may have the role vocabulary.
    """
    pretraining = params.corpora_for("pretrain")
    if len({entry.order for entry in pretraining.values()}) < len(pretraining):
        raise UserError(f"{file}: give each of {', '.join(pretraining)} an `order` of its own.")
    chosen = params.vocab.corpus
    if chosen and chosen not in params.corpora_for("vocabulary", "pretrain", "train"):
        raise UserError(
            f"{file}: vocab.corpus is {chosen}, which is no entry of `corpora` with the role "
            "vocabulary, pretrain or train."
        )
    if unused := [name for name in params.corpora_for("vocabulary") if name != chosen]:
        raise UserError(
            f"{file}: corpora.{unused[0]} has the role vocabulary, so vocab.corpus should name it."
        )


def check_limits(settings: Mapping[str, Any], prefix: str) -> None:
    """Raise UserError if a whole number in `settings` exceeds its limit, such as 100 for "layers".

    `prefix` goes before the key in the message.
    """
    for key, value in settings.items():
        limit = LIMITS.get(key, _LARGEST_COUNT)
        if isinstance(value, int) and value > limit:
            raise UserError(f"params.yaml: {prefix}{key} is {value}: the limit is {limit:,}.")
