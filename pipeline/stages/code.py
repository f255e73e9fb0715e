"""Write a digest of the code that each stage imports, for dvc.yaml to depend on."""

from pipeline.base import layout
from pipeline.base.files import atomic_folder
from pipeline.project.code_digest import stage_digests


def run() -> None:
    with atomic_folder(layout.CODE) as draft:
        for stage, digest in stage_digests().items():
            (draft / stage).write_text(digest)
