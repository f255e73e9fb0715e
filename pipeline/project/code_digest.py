"""Which of the project's files a stage imports, and a digest of what they do.

Runs, checkpoints and studies are all keyed by it. It reads the source and imports nothing.
"""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.base.errors import UserError
from pipeline.base.plugins import names_in

if TYPE_CHECKING:
    from pipeline.config import RunSettings

PACKAGE = Path(__file__).parents[1]
RESOLVER_STAGES = ("encode", "train-resolver", "resolve")
# These check settings, word errors and move files. What they decide is in a stage's inputs.
PLUMBING = ("base", "config.py", "__init__.py")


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
    """All that training this run imports. Earlier phases may train the plain model too."""
    has_phases = run.train.warm_start_epochs or run.corpora
    kinds = [run.model.kind, *(["rnn"] if has_phases else [])]
    own = [package / f"models/{kind}.py" for kind in kinds]
    own.append(package / f"backbones/{run.model.backbone}.py")
    return stage_files("train", package) | imported_files(own, package)


def imported_files(roots: Iterable[Path], package: Path = PACKAGE) -> set[Path]:
    """`roots` and every file of the package that they import, directly or not."""
    found: set[Path] = set()
    waiting = list(roots)
    while waiting:
        path = waiting.pop()
        if path not in found and path.relative_to(package).parts[0] not in PLUMBING:
            found.add(path)
            waiting += _files_named_in(path.read_bytes(), path, package)
    return found


def code_digest(files: Iterable[Path]) -> str:
    """The same after a change to comments, docstrings, layout, or an error's or log's wording."""
    return hashlib.sha256(
        "".join(sorted(_meaning(p.read_bytes()) for p in files)).encode()
    ).hexdigest()


@cache
def _files_named_in(source: bytes, path: Path, package: Path) -> list[Path]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise UserError(f"{path}:{error.lineno}: {error.msg}.") from None
    project = package.parent
    names = _modules_named_in(tree, ".".join(path.parent.relative_to(project).parts))
    # Importing a.b runs a/__init__.py too.
    places = {
        project.joinpath(*module.split("."))
        for parts in (name.split(".") for name in names)
        for module in accumulate(parts, "{}.{}".format)
    }
    candidates = (file for at in places for file in (at.with_suffix(".py"), at / "__init__.py"))
    files = list(filter(Path.is_file, candidates))
    outside = [file.relative_to(project) for file in files if not file.is_relative_to(package)]
    if outside and (project / "dvc.yaml").exists():  # else they are installed libraries
        raise UserError(
            f"{path.relative_to(project)} imports {outside[0]}, where DVC would not notice an "
            f"edit. Move it into {package.name}/."
        )
    return [file for file in files if file.is_relative_to(package)]


def _modules_named_in(node: ast.AST, within: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = resolve_name("." * node.level + (node.module or ""), within)
        yield from (f"{base}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        for child in node.orelse:
            yield from _modules_named_in(child, within)
    elif not isinstance(node, ast.expr):
        for part in ast.iter_child_nodes(node):
            yield from _modules_named_in(part, within)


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
