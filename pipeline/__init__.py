"""Entity language models, fairly compared: a reproduction of Kunz and Hardmeier (2019)."""

from typing import TYPE_CHECKING, Any

from pipeline.base.errors import UserError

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
    from pipeline.api.scoring import generate, next_referent, plot_regions, score, score_mentions
    from pipeline.scoring.samples import to_text

__all__ = [
    "Corpus",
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


def __getattr__(name: str) -> Any:
    # On first use, so that commands do not wait for pandas.
    name = "next_referent" if name == "next" else name  # `import *` would hide Python's own `next`
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pipeline.api import coref, corpora, evaluating, models, scoring

    if name == "to_text":  # its module loads torch, which reading a corpus must not wait for
        from pipeline.scoring.samples import to_text

        return to_text
    modules = models, scoring, corpora, evaluating, coref
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
