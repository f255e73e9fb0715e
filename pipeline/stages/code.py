"""The stage `code`: digests of the code that each stage imports, for dvc.yaml to depend on."""

from pipeline.base import layout
from pipeline.base.files import atomic_folder
from pipeline.project.code_digest import stage_digests


def run() -> None:
    """Write a file for each stage to data/code, with the digest of that stage's code."""
    with atomic_folder(layout.CODE) as draft:
        for stage, digest in stage_digests().items():
            (draft / stage).write_text(digest)
