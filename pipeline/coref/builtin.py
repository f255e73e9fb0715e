"""The resolvers that ship with the package. `make builtin` trains them, and then runs this file."""

import sys
from pathlib import Path

import torch

from pipeline.base import layout
from pipeline.base.files import write_json
from pipeline.config import load_params
from pipeline.coref.evaluation import evaluate_resolver
from pipeline.coref.resolver import Resolver

FOLDER = Path(__file__).with_name("shipped")
CORPORA = {"builtin": "litbank", "builtin-gum": "gum"}  # whose scheme each one follows


def resolver_folder(name: Path) -> Path:
    """A user's own folder comes first."""
    is_builtin = str(name) in CORPORA and not (name / "resolver.json").exists()
    return FOLDER / CORPORA[str(name)] if is_builtin else name


def ship(projects: Path) -> None:
    """Take each corpus's resolver from its project, and score it as it ships, in half precision."""
    figures = {}
    for corpus in CORPORA.values():
        project, cpu = projects / corpus, torch.device("cpu")
        (folder := FOLDER / corpus).mkdir(parents=True, exist_ok=True)
        Resolver.load(project / layout.RESOLVERS / "resolver", cpu).half().save(folder)
        data = project / layout.CORPUS, project / layout.FEATURES / "resolver"
        report = load_params(project / layout.PARAMS).report
        found = evaluate_resolver(Resolver.load(folder, cpu), corpus, *data, "test", report)
        figures[corpus] = found[corpus]
    write_json(layout.resolver_report("builtin"), figures)


if __name__ == "__main__":
    ship(Path(sys.argv[1]))
