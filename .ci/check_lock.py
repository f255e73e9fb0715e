"""Fail if dvc.lock does not match the commands, code and params, or the reports, as committed.

What lies under data/ is not compared: a fresh clone has none, and its bytes depend on the CPU.
The digests of code and the runs' files are the exception, since they tie a stage to its code.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dvc.repo import Repo

sys.path.insert(0, "")  # Import the project in this folder, and not an installed copy.
from pipeline.base import layout
from pipeline.base.validation import read_yaml
from pipeline.config import load_params
from pipeline.stages._status import code_digest_files, stages_behind
from pipeline.training.configure import network_of, resolve_run, run_text, with_data_digests


def stale_reasons(status: dict[str, list[Any]]) -> Iterator[str]:
    """Yield a line for each change in DVC's `status`, except those of files under data/."""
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
    """Return the text that the stages `code` and `configure` would write now, by path.

    `stages` is that section of dvc.lock. Runs with word vectors, a pretrained network or further
    corpora are left out, since their files hold facts from data/ that dvc.lock lacks.
    """
    files = code_digest_files()
    params = load_params(layout.PARAMS)
    if params.vectors.source:
        return files
    hashes = {Path(dep["path"]): dep["md5"] for dep in stages["configure"]["deps"]}
    for name in params.runs:
        run = with_data_digests(resolve_run(params, name), hashes)
        if not (network_of(run) or run.corpora):
            files[layout.run_file(name)] = run_text(run)
    return files


def changes_not_yet_run() -> Iterator[str]:
    """Yield a line for each stage that has not run since `code` or `configure` saw it change."""
    files = files_from_code(read_yaml(Path("dvc.lock"))["stages"])
    with Repo() as project:
        for stage in stages_behind(project.index.stages, files):
            yield f"{stage}: its code or settings have changed"


def main() -> None:
    """Exit with the reasons if dvc.lock is stale, and otherwise print that it matches."""
    with Repo() as project:
        status = project.status()
    reasons = list(stale_reasons(status))
    if not reasons:
        reasons = list(changes_not_yet_run())
    if reasons:
        advice = "dvc.lock is stale: run `dvc repro`, and commit it with reports/."
        sys.exit("\n".join([*reasons, advice]))
    print("dvc.lock matches the code, the params and the reports.")


if __name__ == "__main__":
    main()
