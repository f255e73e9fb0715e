"""Which of the project's files a stage uses, and a digest of what they do.

Runs, checkpoints and studies are all keyed by it. It reads the source and imports nothing.
"""

import ast
import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.base.errors import UserError
from pipeline.base.plugins import names_in
from pipeline.base.snapshot import PACKAGE, read_source

if TYPE_CHECKING:
    from pipeline.config import RunSettings

# MERGED: The files of the package that a Python file refers to, as far as its source shows.
# MERGED: A file refers to the modules that it imports, the models and backbones that it fetches by name,
# MERGED: and the data files whose names it spells out.
_PLUGIN_FOLDERS = ("models", "backbones", "tasks")  # where users write files of their own
# The functions that fetch a plugin by its name, each with the folder that it looks in
_FETCHERS = {"model_class": "models", "backbone_class": "backbones"}
_IMPORTERS = ("import_module", "__import__")


def files_named_in(path: Path, package: Path) -> list[Path]:
    """Return the files of `package` that the Python file `path` refers to directly."""
    tree, project = _parsed(read_source(path), path), package.parent
    within = ".".join(path.parent.relative_to(project).parts)
    is_plugin = path.parent.parent == package and path.parent.name in _PLUGIN_FOLDERS
    names = [*_imports(tree, within), *_fetched(tree, within, package, is_plugin)]
    # Importing a.b runs a/__init__.py too.
    modules = {module for name in names for module in accumulate(name.split("."), "{}/{}".format)}
    candidates = (
        project / f"{module}{end}" for module in modules for end in (".py", "/__init__.py")
    )
    files = list(filter(Path.is_file, candidates))
    outside = [file.relative_to(project) for file in files if not file.is_relative_to(package)]
    if outside and (project / "dvc.yaml").exists():  # else they are installed libraries
        raise UserError(
            f"{path.relative_to(project)} imports {outside[0]}, where DVC would not notice an "
            f"edit. Move it into {package.name}/."
        )
    # The package's own __init__.py only hands out its functions. config.py only checks settings,
    # whose values a stage depends on anyway, unless a plugin takes a function or constant from it.
    passed_over = {package / "__init__.py", package / "config.py"}
    taken = [name.rpartition(".")[2] for name in names if name.startswith("pipeline.config.")]
    if is_plugin and any(name.isupper() or name.islower() for name in taken):
        passed_over.remove(package / "config.py")
    code = [file for file in files if file.is_relative_to(package) and file not in passed_over]
    return [*code, *_data_files(tree, path, package)]


def baselines_in(path: Path) -> list[str]:
    """Return the kinds of model that the file's classes name as their `baseline`."""
    kinds = []
    for node in ast.walk(_parsed(read_source(path), path)) if path.suffix == ".py" else ():
        match node:
            case (
                ast.Assign(targets=[ast.Name(id="baseline")], value=ast.Constant(value=str(kind)))
                | ast.AnnAssign(target=ast.Name(id="baseline"), value=ast.Constant(value=str(kind)))
            ):
                kinds.append(kind)
    return kinds


@cache
def _parsed(source: bytes, path: Path) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise UserError(f"{path}:{error.lineno}: {error.msg}.") from None


def _imports(node: ast.AST, within: str) -> Iterator[str]:
    """Yield the dotted name of all that is imported at run time, in the package `within`."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = resolve_name("." * node.level + (node.module or ""), within)
        yield from (f"{base}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        for child in node.orelse:
            yield from _imports(child, within)
    elif not isinstance(node, ast.expr):
        for part in ast.iter_child_nodes(node):
            yield from _imports(part, within)


def _fetched(tree: ast.Module, within: str, package: Path, is_plugin: bool) -> Iterator[str]:
    """Yield the dotted name of each module that a call such as `model_class("setlm")` loads.

    Where a plugin works the name out as it runs, every file that it could mean counts. Elsewhere
    such a name comes from a run's settings, and `training_files` adds that file.
    """
    for function, arguments in _calls(tree):
        literals = [each.value for each in arguments if isinstance(each, ast.Constant)]
        name = str(literals[0]) if literals and isinstance(arguments[0], ast.Constant) else None
        if function in _FETCHERS and name:
            yield f"{package.name}.{_FETCHERS[function]}.{name}"
        elif function in _IMPORTERS and name:
            yield resolve_name(name, within)
        elif is_plugin and function in (*_FETCHERS, *_IMPORTERS, "find_class"):
            folder = _FETCHERS.get(function, within.rpartition(".")[2])
            yield from (f"{package.name}.{folder}.{p.stem}" for p in package.glob(f"{folder}/*.py"))


@cache
def _calls(tree: ast.Module) -> list[tuple[str, list[ast.expr]]]:
    """Return each call's arguments, with the name under which its function was defined."""
    nodes = list(ast.walk(tree))
    defined_as = {node.asname: node.name for node in nodes if isinstance(node, ast.alias)}
    calls = []
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
                calls.append((defined_as.get(name, name), arguments))
    return calls


def _data_files(tree: ast.Module, path: Path, package: Path) -> Iterator[Path]:
    """Yield the package's files, other than code and prose, that a string in the module names.

    The name may count from the module's folder, from the package or from the project.
    """
    for name, may_be_folder in _possible_paths(tree):
        for root in (path.parent, package, package.parent):
            place = Path(os.path.normpath(root / name))
            if not place.is_relative_to(package):
                continue
            is_data_folder = may_be_folder and place.is_dir() and not any(place.glob("*.py"))
            for file in place.rglob("[!.]*") if is_data_folder else [place]:
                if file.is_file() and file.suffix != ".py" and file.stem != "ATTRIBUTION":
                    yield file


@cache
def _possible_paths(tree: ast.Module) -> set[tuple[str, bool]]:
    """Return the strings that could be paths, each with whether it could be a folder's.

    Any word may be a folder's name by chance, so that takes a module that uses `__file__`.
    """
    nodes = list(ast.walk(tree))
    knows_its_place = any(isinstance(node, ast.Name) and node.id == "__file__" for node in nodes)
    strings = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    return {
        (text, knows_its_place)
        for text in strings
        if len(text) < 100 and text.isprintable() and (knows_its_place or "." in text)
    }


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
