"""Where the resolvers lie that ship with the package. shipping.py makes them."""

from pathlib import Path

FOLDER = Path(__file__).with_name("shipped")
CORPORA = {"builtin": "litbank", "builtin-gum": "gum"}  # whose scheme each one follows


def resolver_folder(name: Path) -> Path:
    """Return the folder of the resolver `name`. A user's own folder comes first."""
    is_builtin = str(name) in CORPORA and not (name / "resolver.json").exists()
    return FOLDER / CORPORA[str(name)] if is_builtin else name
