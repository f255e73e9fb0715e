"""The figures that Kunz and Hardmeier (2019) published, on OntoNotes 5.0. None of them is ours."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class PaperModel(NamedTuple):
    """One of the paper's five models, as its section 4 describes it."""

    title: str
    kind: str
    hidden: int
    epochs: int


MODELS = {
    "rnn_small": PaperModel("RNN-64", "rnn", 64, 12),
    "rnn_large": PaperModel("RNN-512", "rnn", 512, 3),
    "yanglm": PaperModel("YangLM", "yanglm", 64, 20),
    "entitynlm": PaperModel("EntityNLM", "entitynlm", 128, 22),
    "setlm": PaperModel("SetLM", "setlm", 48, 16),
}
ENTITY_MODELS = ("yanglm", "entitynlm", "setlm")
GOLD_LENGTH = 2.25  # the mean length of the annotated mentions
JI_ET_AL_PERPLEXITY = 132  # EntityNLM as Ji et al. (2017) report it, without gold labels
# From section 7.3 of the thesis: how many samples start a mention, and one of the right entity
GENERATION = {"yanglm": (17, 13), "entitynlm": (15, 10)}

_MEASURES = (
    *("ppl_all", "ppl_entity", "ppl_other", "ppl_ratio"),
    *("precision", "recall", "f1", "choice_accuracy", "mean_length"),
    *("length_accuracy", "length_error"),
)
_ROWS: dict[str, tuple[float, ...]] = {
    "rnn_small": (121, 177, 114, 0.68),
    "rnn_large": (96, 126, 88, 0.76),
    "yanglm": (107, 132, 101, 0.81, 0.609, 0.302, 0.403, 0.658, 1.43),
    "entitynlm": (131, 154, 127, 0.85, 0.390, 0.539, 0.453, 0.678, 1.53, 0.594, 2.85),
    "setlm": (114, 154, 108, 0.74, 0.410, 0.581, 0.481, 0.651, 1.78),
}
FIGURES = {model: dict(zip(_MEASURES, row, strict=False)) for model, row in _ROWS.items()}

# Section 5 of the paper counts SetLM's choices only "in the Entity Yes-case". So its published
# accuracy corresponds to this measure of ours, and that of the other models to `choice_accuracy`.
CHOICE_COUNTED_AS = {"setlm": "choice_when_yes"}

_DESIGN = {"layers": 1, "tie_embeddings": False, "backbone": "lstm", "pieces": None}
_ENTITYNLM_PARTS = ("predict_length", "gated_update", "entity_outside_mentions")


def figure(model: str | None, measure: str) -> float | None:
    """Return the value that the paper reports for a model and a measure, or None if it has none.

    `model` is a key such as "yanglm", and `measure` a name such as "ppl_all".
    """
    return FIGURES.get(model or "", {}).get(measure)


def figure_counted_alike(model: str | None, measure: str) -> float | None:
    """Return the model's published figure that was counted as our `measure` is, or else None."""
    if not measure.startswith("choice"):
        return figure(model, measure)
    counted_as = CHOICE_COUNTED_AS.get(model or "", "choice_accuracy")
    return figure(model, "choice_accuracy") if measure == counted_as else None


def has_papers_design(settings: Mapping[str, Any]) -> bool:
    """Return whether a run's `model` settings are those of the paper, apart from the size."""
    options = settings["options"]
    has_distance = bool(settings["distance_buckets"]) or options.get("raw_distance", False)
    return (
        all(settings.get(key, value) == value for key, value in _DESIGN.items())
        and has_distance == (settings["kind"] == "entitynlm")
        and all(options.get(part, True) for part in _ENTITYNLM_PARTS)
    )


def model_of(settings: Mapping[str, Any]) -> str | None:
    """Return which of the paper's models a run is, as a key such as "yanglm", or else None.

    The run's `model` settings must have that model's kind, hidden size and design.
    """
    if has_papers_design(settings):
        for name, model in MODELS.items():
            if (model.kind, model.hidden) == (settings["kind"], settings["hidden"]):
                return name
    return None


def is_by_the_text(settings: Mapping[str, Any]) -> bool:
    """Return whether a run's `model` settings give an entity model as the paper's text has it.

    The alternative is the model of the authors' code, which differs from that text.
    """
    options = settings["options"]
    follows_code = options.get("stored_state") == "before" or options.get("choose_at_every_word")
    return settings["kind"] in ENTITY_MODELS and not follows_code
