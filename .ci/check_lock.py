"""Fail if dvc.lock does not match the commands, code and params, or the reports, as committed.

What lies under data/ is not compared: a fresh clone has none, and its bytes depend on the CPU.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any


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


def main() -> None:
    command = [sys.executable, "-m", "dvc", "status", "--json"]
    status = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    if reasons := list(stale_reasons(status)):
        sys.exit(
            "\n".join(
                [*reasons, "dvc.lock is stale: run `dvc repro`, and commit it with reports/."]
            )
        )
    print("dvc.lock matches the code, the params and the reports.")


if __name__ == "__main__":
    main()
