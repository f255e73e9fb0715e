"""Which of the project's files a stage uses, and a digest of what they do.

Runs, checkpoints and studies are all keyed by it. It reads the source and imports nothing.
"""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.base.plugins import names_in
from pipeline.base.snapshot import PACKAGE, read_source
from pipeline.project.references import baselines_in, files_named_in

if TYPE_CHECKING:
    from pipeline.config import RunSettings

RESOLVER_STAGES = ("encode", "train-resolver", "resolve")


def stage_digests() -> dict[str, str]:
    """The digest of each module in pipeline/stages, by the name of its stage."""
    stages = (name.replace("_", "-") for name in names_in("stages"))
    return {stage: code_digest(stage_files(stage)) for stage in stages}


def stage_files(stage: str, package: Path = PACKAGE) -> set[Path]:
    """All that the stage's command imports, apart from the files that settings choose."""
    roots = [package / f"stages/{stage.replace('-', '_')}.py"]
    tasks = package.glob("tasks/*.py") if stage == "run-task" else ()
    return imported_files([*roots, *tasks], package)


def training_files(run: "RunSettings", package: Path = PACKAGE) -> set[Path]:
    """Return all files that training this run uses."""
    roots = [package / f"models/{run.model.kind}.py"]
    # Before the run's own model, training may fit the plain one, or the model's `baseline`.
    if run.corpora:
        kinds = {kind for path in imported_files(roots, package) for kind in baselines_in(path)}
        roots += filter(Path.is_file, (package / f"models/{kind}.py" for kind in kinds))
    if run.corpora or run.train.warm_start_epochs:
        roots.append(package / "models/rnn.py")
    roots.append(package / f"backbones/{run.model.backbone}.py")
    return stage_files("train", package) | imported_files(roots, package)


def imported_files(roots: Iterable[Path], package: Path = PACKAGE) -> set[Path]:
    """Return `roots` and every file of the package that they import or name, directly or not."""
    found: set[Path] = set()
    waiting = list(roots)
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            if path.suffix == ".py":
                waiting += files_named_in(path, package)
    return found


def code_digest(files: Iterable[Path]) -> str:
    """Return a digest that ignores comments, docstrings, layout and the wording of messages."""
    return hashlib.sha256("".join(sorted(map(_file_meaning, files))).encode()).hexdigest()


def _file_meaning(path: Path) -> str:
    content = read_source(path)
    if path.suffix == ".py":
        return _meaning(content)
    # Git may change a text file's line ends.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


@cache
def _meaning(source: bytes) -> str:
    tree = ast.parse(source)
    wording = _wording(tree)

    def shape(node: object) -> object:
        if isinstance(node, list):
            return [shape(each) for each in node if not _is_docstring(each)]
        if not isinstance(node, ast.AST):
            return node
        if node in wording:
            return "text"
        # Empty fields are left out, since each Python version adds some.
        fields = [(name, shape(v)) for name, v in ast.iter_fields(node) if v not in (None, [])]
        return type(node).__name__, fields

    return hashlib.sha256(ascii(shape(tree)).encode()).hexdigest()


def _is_text(node: ast.AST) -> bool:
    is_string = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return is_string or isinstance(node, ast.JoinedStr)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and _is_text(node.value)


def _is_message(node: ast.AST) -> bool:
    match node:
        case ast.Raise() | ast.Call(func=ast.Attribute(value=ast.Name(id="log"))):
            return True
    return False


def _wording(tree: ast.Module) -> set[ast.AST]:
    """Strings in a `raise` or a log call, and in variables that nothing else reads."""
    nodes = list(ast.walk(tree))
    messages = filter(_is_message, nodes)
    inside = {part for message in messages for part in ast.walk(message)}
    reads = [node for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Load]
    only_told = {n.id for n in reads if n in inside} - {n.id for n in reads if n not in inside}
    # Another file may read a public constant or a class attribute.
    local = {part for node in nodes if isinstance(node, ast.FunctionDef) for part in ast.walk(node)}
    for node in nodes:
        if isinstance(node, ast.Assign):
            names = [ast.unparse(target) for target in node.targets]
            is_private = node in local or all(name.startswith("_") for name in names)
            if is_private and only_told.issuperset(names):
                inside.update(ast.walk(node.value))
    return set(filter(_is_text, inside))
