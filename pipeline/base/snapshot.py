"""Holding the package's source in memory, so that an edit cannot reach a stage that is running.

Python reads a module when it is first imported, which may be minutes into a stage. While a
snapshot is in use, both imports and digests of code read the snapshot, and so they agree.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType

PACKAGE = Path(__file__).parents[1]

Snapshot = Mapping[Path, bytes]  # the bytes of each Python file of the package
_in_use: dict[Path, bytes] = {}  # the snapshot that this process runs on; empty if there is none


def current_snapshot() -> Snapshot:
    """Return the bytes of each of the package's Python files, by path (a snapshot).

    They are the frozen copies that `use_snapshot` installed, if any, and otherwise read from disk.
    """
    if _in_use:
        return dict(_in_use)
    return {path: path.read_bytes() for path in PACKAGE.rglob("[!.]*.py")}


def read_source(path: Path) -> bytes:
    """Return a file's bytes: its frozen copy from `use_snapshot` if it has one, else from disk."""
    return _in_use[path] if path in _in_use else path.read_bytes()


def use_snapshot(snapshot: Snapshot) -> None:
    """Make this process's later imports of the package read `snapshot`, and not the disk.

    `snapshot` maps the path of each source file to a frozen copy of its bytes.
    """
    _in_use.update(snapshot)
    sys.meta_path.insert(0, _Finder)


@contextmanager
def ignoring_edits() -> Iterator[None]:
    """Make imports inside the `with` block see the package's source as it was on entering it.

    Edits that are made to the files meanwhile have no effect.
    """
    use_snapshot(current_snapshot())
    try:
        yield
    finally:
        sys.meta_path.remove(_Finder)
        _in_use.clear()


class _Loader(SourceFileLoader):
    """A loader that compiles a module from the snapshot's bytes."""

    def get_code(self, name: str) -> CodeType | None:
        """Return the module's code, compiled from its frozen source, whatever is on disk now."""
        path = Path(self.path)
        if read_source(path) == path.read_bytes():
            return super().get_code(name)  # The file is unedited, so cached bytecode will do.
        return self.source_to_code(read_source(path), self.path)


class _Finder:
    """An import hook that has `_Loader` load each module that is in the snapshot."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        """Return the import spec of a module of this package, or None for any other module.

        If a frozen copy of the module's source is in use, the spec loads that in place of the file.
        """
        if not name.startswith(f"{PACKAGE.name}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and Path(spec.origin) in _in_use:
            spec.loader = _Loader(name, spec.origin)
        return spec
