"""Fail if dvc.lock does not match the commands, code and params, or the reports, as committed.

What lies under data/ is not compared: a fresh clone has none, and its bytes depend on the CPU.
The digests of code and the runs' files are the exception, since they tie a stage to its code.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dvc.repo import Repo

sys.path.insert(0, "")  # the project in this folder, not an installed copy
from pipeline.base import layout
from pipeline.base.validation import read_yaml
from pipeline.config import load_params
from pipeline.stages._status import code_digest_files, stages_behind
from pipeline.training.configure import network_of, resolve_run, run_text, with_inputs


def stale_reasons(status: dict[str, list[Any]]) -> Iterator[str]:
    for stage, changes in status.items():
        for change in changes:
            if isinstance(change, str):
                yield f"{stage}: {change}"
                continue
            for paths in change.values():
                for path, state in paths.items():
                    if not path.startswith("data/") and state != "not in cache":
                        yield f"{stage}: {path}: {state}"


def files_from_code(stages: dict[str, Any]) -> dict[Path, str]:
    """The text that `code` and `configure` would write now, by path."""
    files = code_digest_files()
    params = load_params(layout.PARAMS)
    hashes = {Path(dep["path"]): dep["md5"] for dep in stages["configure"]["deps"]}
    for name in params.runs if not params.vectors.source else ():
        run = with_inputs(resolve_run(params, name), hashes)
        if not (network_of(run) or run.corpora):  # else it has a revision or digests from data/
            files[layout.run_file(name)] = run_text(run)
    return files


def changes_not_yet_run() -> Iterator[str]:
    """Stages whose change `code` or `configure` has seen, and that have not run since."""
    files = files_from_code(read_yaml(Path("dvc.lock"))["stages"])
    with Repo() as project:
        for stage in stages_behind(project.index.stages, files):
            yield f"{stage}: its code or settings have changed"


def main() -> None:
    with Repo() as project:
        status = project.status()
    if reasons := list(stale_reasons(status)) or list(changes_not_yet_run()):
        sys.exit(
            "\n".join(
                [*reasons, "dvc.lock is stale: run `dvc repro`, and commit it with reports/."]
            )
        )
    print("dvc.lock matches the code, the params and the reports.")


if __name__ == "__main__":
    main()
