"""The entry point of `python -m pipeline`, which every stage of dvc.yaml runs."""

import atexit
import gc
import sys

if __name__ == "__main__":
    # Libraries make a million lasting objects as they load. Searching those for garbage again and
    # again, and once more at the end, is a quarter of a short stage's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        from pipeline.cli import main
    except ModuleNotFoundError as error:
        sys.exit(
            f"Error: {sys.executable} lacks {error.name}. Stages run the first `python` on PATH, "
            "so activate the environment that has entitylm, as with `source .venv/bin/activate`."
        )
    main()
