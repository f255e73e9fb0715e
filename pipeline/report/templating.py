"""Filling in the pages of report/templates. What a user wrote stays text in each."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from pipeline.base.files import atomic_file
from pipeline.report import formats
from pipeline.report.table import Number


def write_template(name: str, path: Path, /, **values: object) -> None:
    """Fill in the template `name` with `values`, and write it to `path`. HTML is escaped."""
    environment = Environment(
        loader=PackageLoader("pipeline.report"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"markdown": formats.markdown_text, "grid": formats.markdown_body}
    environment.tests["figure"] = lambda cell: isinstance(cell, Number)
    with atomic_file(path) as draft:
        environment.get_template(name).stream(**values).dump(str(draft), "utf-8", "replace")
