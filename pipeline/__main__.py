"""The entry point of `entitylm`, and of `python -m pipeline`, which the stages of dvc.yaml run."""

import sys

from pipeline.base.process import run_command


def main() -> None:
    """Run the command that the process's arguments name, in a process that is set up for it."""
    run_command(_import_and_run)


def _import_and_run() -> None:
    """Run the command, or exit with advice if this Python lacks the packages that it needs."""
    try:
        from pipeline import cli
    except ModuleNotFoundError as error:
        sys.exit(
            f"Error: {sys.executable} lacks {error.name}. Stages run the first `python` on PATH, "
            "so activate the environment that has entitylm, as with `source .venv/bin/activate`."
        )
    cli.main()


if __name__ == "__main__":
    main()
