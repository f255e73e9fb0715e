"""Entity language models, fairly compared: a reproduction of Kunz and Hardmeier (2019).

This is the Python interface. Results are pandas DataFrames, and bad input raises `UserError`.
`help()` of each function explains its arguments and its columns.

To score and continue text:
    load_model, score, plot_regions, score_mentions, next_referent, generate, to_text
To find a text's characters:
    load_resolver, annotate, entities, quotes, replace_pronouns
To read corpora and to evaluate:
    read_corpus, coref_score, compare, task, fit_referents, rerank

Example:
    >>> model = pipeline.load_model("hf:openai-community/gpt2")
    >>> pipeline.score(model, "Mary called John.")[["word", "surprisal"]]
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeline.base.errors import UserError

__all__ = [
    "Corpus",
    "Model",
    "UserError",
    "annotate",
    "compare",
    "coref_score",
    "entities",
    "fit_referents",
    "generate",
    "load_model",
    "load_resolver",
    "next_referent",
    "plot_regions",
    "quotes",
    "read_corpus",
    "replace_pronouns",
    "rerank",
    "score",
    "score_mentions",
    "task",
    "to_text",
]

# Each module is imported when one of its names is first used. Every command imports this file,
# and must not wait for pandas or torch unless it needs them.
_NAMES_BY_MODULE = {
    "api.coref": ("annotate", "entities", "load_resolver", "quotes", "replace_pronouns", "rerank"),
    "api.corpora": ("Corpus", "coref_score", "read_corpus"),
    "api.evaluating": ("compare", "fit_referents", "task"),
    "api.models": ("load_model",),
    "api.scoring": (
        "generate",
        "next_referent",
        "plot_regions",
        "score",
        "score_mentions",
        "to_text",
    ),
    "scoring.model": ("Model",),
}

if TYPE_CHECKING:
    from pipeline.api.coref import (
        annotate,
        entities,
        load_resolver,
        quotes,
        replace_pronouns,
        rerank,
    )
    from pipeline.api.corpora import Corpus, coref_score, read_corpus
    from pipeline.api.evaluating import compare, fit_referents, task
    from pipeline.api.models import load_model
    from pipeline.api.scoring import (
        generate,
        next_referent,
        plot_regions,
        score,
        score_mentions,
        to_text,
    )
    from pipeline.scoring.model import Model
else:  # A type checker that saw `__getattr__` would accept any mistyped name.

    def __getattr__(name: str) -> Any:
        """Return the public function or class of this name, importing only its own module."""
        # `next` is the command's name. It is not in `__all__`, where it would hide Python's own.
        if name == "next":
            name = "next_referent"
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        """Return the module's names, with those that have not been imported yet."""
        return sorted({*globals(), *__all__})
