"""Fail if dvc.lock does not match the commands, code and params, or the reports, as committed.

What lies under data/ is not compared: a fresh clone has none, and its bytes depend on the CPU.
The runs' files are the exception, since they alone tie a trained model to its code.
"""

import hashlib
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, "")  # the project in this folder, not an installed copy
from pipeline.base import layout
from pipeline.base.validation import read_yaml
from pipeline.config import load_params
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


def untrained_changes() -> Iterator[str]:
    """Runs that `configure` has seen change, and that have not been trained since."""
    stages = read_yaml(Path("dvc.lock"))["stages"]
    params = load_params(layout.PARAMS)
    hashes = {Path(dep["path"]): dep["md5"] for dep in stages["configure"]["deps"]}
    for name in params.runs if not params.vectors.source else ():
        run = with_inputs(resolve_run(params, name), hashes)
        if network_of(run) or run.corpora:  # its file has a revision or digests from data/
            continue
        expected = hashlib.md5(run_text(run).encode()).hexdigest()
        for stage in (f"train@{name}-{seed}" for seed in params.seeds):
            if expected not in [dep["md5"] for dep in stages.get(stage, {}).get("deps", ())]:
                yield f"{stage}: its code or settings have changed"


def main() -> None:
    command = [sys.executable, "-m", "dvc", "status", "--json"]
    status = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    if reasons := list(stale_reasons(status)) or list(untrained_changes()):
        sys.exit(
            "\n".join(
                [*reasons, "dvc.lock is stale: run `dvc repro`, and commit it with reports/."]
            )
        )
    print("dvc.lock matches the code, the params and the reports.")


if __name__ == "__main__":
    main()
