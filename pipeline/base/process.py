"""How a process that runs one command starts and ends quickly.

Our libraries make half a million lasting objects as they load. By default Python searches those
for garbage again and again, and at the end it takes them apart one by one. Both are of no use to a
command. All of this changes the whole process, so the Python functions never call it.
"""

import atexit
import gc
import os
import sys
from collections.abc import Callable

# The collector runs after this many new objects. Python's default is 700, or 2,000 from 3.13 on.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
# If this many modules have come since the last collection, the new objects are taken to be theirs.
_MODULES_OF_A_LIBRARY = 200

_is_ours = False


def is_ours() -> bool:
    """Return whether this process was started to run one of our commands, by `run_command`.

    It is False where a user's own program has imported the package as a library.
    """
    return _is_ours


def run_command(command: Callable[[], object]) -> None:
    """Run `command`, and arrange that the process then ends without freeing its objects.

    Python still waits for threads, and calls the exit handlers that were registered from here on.
    Those remove temporary folders and stop workers. After a crash, Python ends in its usual way.
    """
    global _is_ours
    _is_ours = True
    spare_imports_from_collection()
    exit_code: object = "crashed"
    # Exit handlers run in reverse order, so this one comes after those of every library.
    atexit.register(lambda: _exit_at_once(exit_code))
    try:
        command()
    except SystemExit as request:
        exit_code = request.code or 0
        raise
    exit_code = 0


def spare_imports_from_collection() -> None:
    """Make the garbage collector run seldom, and never search the objects that imports have made.

    Commands import a library only when they come to need it, so there is no moment at which all
    imports are over. Instead, a collection that follows many imports is skipped.
    """
    modules_before = len(sys.modules)

    def skip_after_imports(phase: str, _statistics: dict[str, int]) -> None:
        nonlocal modules_before
        if phase == "start":
            if len(sys.modules) - modules_before >= _MODULES_OF_A_LIBRARY:
                # This hides all present objects from this collection and from later ones. They
                # are still freed when nothing refers to them.
                gc.freeze()
            modules_before = len(sys.modules)

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.callbacks.append(skip_after_imports)


def _exit_at_once(exit_code: object) -> None:
    """Write out what waits to be printed, and end the process with `exit_code`.

    If that is no number, or the output cannot be written, return, so that Python reports it.
    """
    if not isinstance(exit_code, int):
        return
    try:
        for stream in (sys.stdout, sys.stderr):
            if stream is not None:
                stream.flush()
    except (OSError, ValueError):
        return
    os._exit(exit_code)
