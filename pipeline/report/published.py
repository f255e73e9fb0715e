"""Figures published by Kunz and Hardmeier (2019), on OntoNotes 5.0. None of them is ours."""

from collections.abc import Mapping
from typing import Any

# The keys name the paper's five models. `model_of` says which of them a run is, if any.
TITLES = {
    "rnn_small": "RNN-64",
    "rnn_large": "RNN-512",
    "yanglm": "YangLM",
    "entitynlm": "EntityNLM",
    "setlm": "SetLM",
}
HIDDEN = {"rnn_small": 64, "rnn_large": 512, "yanglm": 64, "entitynlm": 128, "setlm": 48}
KINDS = {name: "rnn" if name.startswith("rnn") else name for name in TITLES}
_DESIGN = {"layers": 1, "tie_embeddings": False, "backbone": "lstm", "pieces": None}
_ENTITYNLM_PARTS = ("predict_length", "gated_update", "entity_outside_mentions")
GOLD_LENGTH = 2.25
GENERATION = {"yanglm": (17, 13), "entitynlm": (15, 10)}  # thesis 7.3: starts, right entity
JI_ET_AL_PERPLEXITY = 132  # EntityNLM as Ji et al. (2017) report it, without gold labels

_PERPLEXITIES = ("ppl_all", "ppl_entity", "ppl_other", "ppl_ratio")
_DECISIONS = ("precision", "recall", "f1", "choice_accuracy", "mean_length")
_LENGTHS = ("length_accuracy", "length_error")
_ROWS: dict[str, tuple[float, ...]] = {
    "rnn_small": (121, 177, 114, 0.68),
    "rnn_large": (96, 126, 88, 0.76),
    "yanglm": (107, 132, 101, 0.81, 0.609, 0.302, 0.403, 0.658, 1.43),
    "entitynlm": (131, 154, 127, 0.85, 0.390, 0.539, 0.453, 0.678, 1.53, 0.594, 2.85),
    "setlm": (114, 154, 108, 0.74, 0.410, 0.581, 0.481, 0.651, 1.78),
}
FIGURES = {
    run: dict(zip((*_PERPLEXITIES, *_DECISIONS, *_LENGTHS), row, strict=False))
    for run, row in _ROWS.items()
}


def model_of(settings: Mapping[str, Any]) -> str | None:
    """The paper's model of the kind, size and design that a run's `model` settings give."""
    kind = settings["kind"]
    same_design = (
        all(settings.get(key, value) == value for key, value in _DESIGN.items())
        and bool(settings["distance_buckets"]) == (kind == "entitynlm")
        and all(settings["options"].get(part, True) for part in _ENTITYNLM_PARTS)
    )
    found = (name for name in TITLES if (KINDS[name], HIDDEN[name]) == (kind, settings["hidden"]))
    return next(found, None) if same_design else None


def is_by_the_text(settings: Mapping[str, Any]) -> bool:
    """Whether an entity model of the paper lacks the option that the authors' code differs by."""
    options = settings["options"]
    as_in_code = options.get("stored_state") == "before" or options.get("choose_at_every_word")
    return settings["kind"] in ("yanglm", "entitynlm", "setlm") and not as_in_code


def figure(run: str | None, name: str) -> float | None:
    return FIGURES.get(run or "", {}).get(name)
