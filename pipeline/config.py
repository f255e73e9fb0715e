"""params.yaml as typed, validated settings.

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
_LARGEST_COUNT = 2**62  # PyTorch's integers have 64 bits


def _distinct(values: list[int]) -> list[int]:
    if len(set(values)) < len(values):
        raise ValueError("each value may appear only once")
    return values


def _plain_name(name: str) -> str:
    # It becomes part of a stage name, a path and a shell command.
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
CorpusRole = Literal["pretrain", "train", "dev", "vocabulary"]


class Section(BaseModel):
    """A group of settings that refuses unknown keys and values of the wrong type."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class CorpusParams(Section):
    source: PathSetting
    on_error: Literal["fail", "skip"]
    drop_unannotated_files: bool
    dev_share: Share
    test_share: Share
    split_seed: Seed

    @model_validator(mode="after")
    def _leave_room_for_training(self) -> Self:
        if self.dev_share + self.test_share >= 1:
            raise ValueError("dev_share and test_share must add up to less than 1")
        return self


def _rising(bounds: list[int]) -> list[int]:
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise ValueError("it should be [FROM, TO], with FROM below TO")
    return bounds


class SourcePart(Section):
    source: PathSetting
    split: Literal["train", "dev", "test", "all"] | None = None  # None: the one that its use names
    words: Annotated[list[NonNegativeInt], AfterValidator(_rising)] | None = None  # of each text


class MoreCorpus(SourcePart):
    role: CorpusRole
    share: Portion = 1.0
    epochs: PositiveInt = 1
    order: int = 1  # DVC would not notice entries changing places

    @model_validator(mode="after")
    def _fit_the_role(self) -> Self:
        if (self.epochs, self.order) != (1, 1) and self.role != "pretrain":
            raise ValueError("only the role pretrain has epochs and an order of its own")
        if self.share != 1 and self.role not in ("pretrain", "train"):
            raise ValueError("only the roles pretrain and train take a share")
        return self


def stored_split(role: CorpusRole) -> str:
    """The split under which an entry of `corpora` keeps its documents."""
    return "dev" if role == "dev" else "train"


class CorpusInUse(Section):
    """An entry of `corpora`, as a run's file records it."""

    name: str
    role: CorpusRole
    share: Portion
    epochs: PositiveInt
    digest: str


class AnnotationParams(SourcePart):
    resolver: PathSetting


class MentionParams(Section):
    drop_singletons: bool
    drop_cross_sentence: bool
    overlap: Literal["outermost", "innermost"]
    max_length: PositiveInt
    one_word: bool
    widen_heads: bool = False


class VocabParams(Section):
    min_count: PositiveInt
    lowercase: bool
    fold_numbers: bool
    corpus: PlainName | None = None  # an entry of `corpora`


class VectorParams(Section):
    file: PathSetting

    @property
    def source(self) -> Path | None:
        return None if self.file == "pipeline/sources/no-vectors.txt" else Path(self.file)


class ModelParams(Section):
    hidden: PositiveInt | None
    layers: PositiveInt
    dropout: DropRate
    input_dropout: DropRate
    embedding_range: PositiveFloat
    tie_embeddings: bool
    word_classes: Annotated[int, Field(ge=2)] | None
    distance_buckets: PositiveInt | None
    backbone: str = "lstm"
    pieces: Annotated[int, Field(ge=258)] | None = None  # the 256 bytes and two marks at least


class TrainParams(Section):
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
    split: Literal["dev", "test"]
    particles: Annotated[int, Field(gt=0, le=100_000)]
    resample_below: Annotated[float, Field(ge=0, le=1)]
    filter_seeds: Seeds
    fewer_particles: Annotated[list[PositiveInt], AfterValidator(_distinct)]
    device: Device
    threads: PositiveInt | None


class GenerationParams(Section):
    passages: PositiveInt
    min_words: PositiveInt
    max_words: PositiveInt
    length: Annotated[int, Field(gt=0, le=100_000)]
    temperature: NonNegativeFloat
    seed: Seed

    @model_validator(mode="after")
    def _leave_room_for_a_cut(self) -> Self:
        if self.min_words > self.max_words:
            raise ValueError("min_words must not exceed max_words")
        return self


class ReportParams(Section):
    resamples: Annotated[int, Field(ge=100)]
    confidence: Share
    seed: Seed
    calibration_bins: Annotated[int, Field(ge=2)]
    mentions_counted_at: Literal["decisions", "tokens"] = "tokens"


Layers = Annotated[list[NonNegativeInt], AfterValidator(_distinct)]  # 0 is the embeddings


class PretrainedParams(Section):
    name: Annotated[str, Field(min_length=1)]
    context: Annotated[int, Field(ge=2)] | None
    stride: PositiveInt | None
    inner_layers: Layers


class PretrainedSource(Section):
    """An entry of `pretrained` as the states stage found it."""

    name: str
    revision: str | None
    context: PositiveInt
    stride: PositiveInt
    inner_layers: Layers
    width: PositiveInt
    output_digest: str
    code_digest: str


class EncoderParams(Section):
    name: Annotated[str, Field(min_length=1)]
    layers: Annotated[Layers, Field(min_length=1)]
    window: Annotated[int, Field(ge=32)]


_Size = Annotated[int, Field(ge=2, le=16_384)]


class ResolverModel(Section):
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
    epochs: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    clip_norm: PositiveFloat
    mention_weight: NonNegativeFloat
    ranking_weight: NonNegativeFloat = 0.0
    hide_metadata: Annotated[float, Field(ge=0, le=1)]
    seed: Seed


class ResolverParams(Section):
    encoder: EncoderParams
    model: ResolverModel
    train: ResolverTraining


class TaskParams(Section):
    limit: PositiveInt | None = None
    resolver: PathSetting | None = None
    fit_documents: PositiveInt | None = None  # of the training split, for a network's wordings
    networks: list[
        PathSetting
    ] = []  # Hugging Face models that do the task as they are, beside the runs


class Params(Section):
    corpus: CorpusParams
    mentions: MentionParams
    vocab: VocabParams
    vectors: VectorParams
    model: ModelParams
    # Each backbone's own settings, which `configure` checks.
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
        entries = sorted(self.corpora.items(), key=lambda item: (item[1].order, item[0]))
        return {name: entry for name, entry in entries if entry.role in roles}


class ModelSettings(ModelParams):
    """What it takes to build one run's model, besides the vocabulary's size."""

    hidden: PositiveInt
    kind: str
    options: dict[str, Any]  # the settings that only this kind has
    backbone_options: dict[str, Any] = {}  # and those that only its backbone has
    max_mention_length: PositiveInt
    source: PretrainedSource | None = None  # of a pretrained backbone


class TrainSettings(TrainParams):
    epochs: PositiveInt


class RunSettings(Section):
    """Everything that is in force for one run."""

    name: str
    model: ModelSettings
    train: TrainSettings
    mentions: MentionParams
    code_digest: str  # of all the code that its training imports
    vectors_digest: str | None  # of the word vectors that it starts from, if any
    words_digest: str | None = None  # of the train and dev splits
    mentions_digest: str | None = None  # of their mentions, if it learns from those
    vocabulary_digest: str | None = None  # of the word vocabulary, unless it has pieces
    corpora: list[CorpusInUse] = []
    same_as: str | None = None  # an earlier run with the same settings, whose model this one copies

    @classmethod
    def load(cls, path: Path) -> Self:
        return validate(cls, read_json(path), str(path))


def load_params(path: Path) -> Params:
    return checked_params(read_yaml(path), str(path))


def checked_params(values: object, file: str) -> Params:
    params = validate(Params, values, file)
    _check_corpora(params, file)
    tasks = [name.replace("_", "-") for name in names_in("tasks")]
    if unknown := [name for name in params.tasks if name.replace("_", "-") not in tasks]:
        raise UserError(f"{file}: tasks.{unknown[0]} is not a task. Valid: {', '.join(tasks)}.")
    for section, settings in params.model_dump(exclude={"runs", "seeds"}).items():
        check_limits(settings, f"{section}.")
    return params


def _check_corpora(params: Params, file: str) -> None:
    earlier = params.corpora_for("pretrain")
    if len({entry.order for entry in earlier.values()}) < len(earlier):
        raise UserError(f"{file}: give each of {', '.join(earlier)} an `order` of its own.")
    chosen, valid = params.vocab.corpus, params.corpora_for("vocabulary", "pretrain", "train")
    if chosen and chosen not in valid:
        raise UserError(
            f"{file}: vocab.corpus is {chosen}, which is no entry of `corpora` with the role "
            "vocabulary, pretrain or train."
        )
    if unused := [name for name in params.corpora_for("vocabulary") if name != chosen]:
        raise UserError(
            f"{file}: corpora.{unused[0]} has the role vocabulary, so vocab.corpus should name it."
        )


def check_limits(settings: Mapping[str, Any], prefix: str) -> None:
    for key, value in settings.items():
        if isinstance(value, int) and value > (limit := LIMITS.get(key, _LARGEST_COUNT)):
            raise UserError(f"params.yaml: {prefix}{key} is {value}: the limit is {limit:,}.")
