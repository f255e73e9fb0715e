"""Decorators that compile functions with numba, and a cache that keeps the machine code."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import llvmlite.binding as llvm
import numba
import numpy as np
from filelock import FileLock
from numba import types
from numba.core import caching, codegen, config
from platformdirs import user_cache_path

from pipeline.base.files import is_sealed, seal
from pipeline.base.snapshot import read_source

# These annotate contiguous arrays by their type and their number of dimensions.
Floats = Annotated[np.ndarray, types.float32[::1]]
Floats2 = Annotated[np.ndarray, types.float32[:, ::1]]
Floats3 = Annotated[np.ndarray, types.float32[:, :, ::1]]
Doubles = Annotated[np.ndarray, types.float64[::1]]
Doubles3 = Annotated[np.ndarray, types.float64[:, :, ::1]]
Indices2 = Annotated[np.ndarray, types.int32[:, ::1]]
Ints = Annotated[np.ndarray, types.int64[::1]]
Ints2 = Annotated[np.ndarray, types.int64[:, ::1]]
Matrix = Annotated[np.ndarray, types.float32[:, :]]  # with any strides
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

# The instruction sets that numba compiles for, as in "+avx,+avx2,-avx512f".
CPU_FEATURES: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# This decorates a function that only compiled code calls. It is cached as a part of each caller.
jit: Callable[[Callable], Any] = numba.njit(no_cpython_wrapper=True, **_OPTIONS)
# This is `jit` for a function whose sums may be taken in any order.
jit_sums: Callable[[Callable], Any] = numba.njit(
    no_cpython_wrapper=True, fastmath={"reassoc"}, **_OPTIONS
)


@cache
def cache_folder() -> Path:
    """Return the folder for the machine code of these sources, versions and this processor.

    Its name is a digest of every file in kernels/, since numba alone overlooks an edit to a file
    that a kernel imports.
    """
    processor = config.CPU_NAME or llvm.get_host_cpu_name(), CPU_FEATURES
    sources = [read_source(path) for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    versions = numba.__version__, sys.version_info[:2]
    digest = hashlib.sha256(repr((versions, processor, sources)).encode()).hexdigest()
    return Path(config.CACHE_DIR or user_cache_path("entitylm")) / "kernels" / digest[:16]


class Locator(caching.UserProvidedCacheLocator):
    """The class that tells numba to cache in `cache_folder`, wherever the source lies.

    So the copies of the code in DVC's experiments compile nothing.
    """

    def get_cache_path(self) -> str:
        """Return the folder in which numba keeps the machine code."""
        return str(cache_folder())

    def get_source_stamp(self) -> str:
        """Return the sources' digest, by which numba tells whether cached code is still valid."""
        return cache_folder().name

    @classmethod
    def from_function(cls, function: Callable, file: str) -> "Locator":
        """Return a locator for `function`, whatever `file` it is in."""
        return cls(function, file)


def _numba_type(hint: Any) -> types.Type:
    """Return numba's type for an annotation: a scalar, an array like `Floats`, or a named tuple."""
    if hasattr(hint, "_fields"):
        return types.BaseTuple.from_types(_argument_types(hint), hint)
    return _SCALARS.get(hint) or hint.__metadata__[0]


def _argument_types(annotated: Any) -> tuple[types.Type, ...]:
    """Return numba's type for each argument of a function, or for each field of a named tuple."""
    hints = get_type_hints(annotated, include_extras=True)
    return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")


def jit_once(function: Callable) -> Any:
    """Return `function` as `jit` would, but compiled only once, for its annotated types.

    It is for a large function that allocates nothing: all callers share one compilation, and its
    slices count no references.
    """
    signature = _argument_types(function)
    dispatcher = numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)
    # Compiling now, as a signature given to njit would, costs seconds at every import.
    dispatcher.get_call_template = lambda *_: type(dispatcher).get_call_template(
        dispatcher, signature, {}
    )
    return dispatcher


class Kernel:
    """A decorator for a function that Python calls, which compiles it at its first call.

    The function takes only the types that its annotations name: int, float, bool, arrays such as
    `Floats`, and named tuples of these.
    """

    def __init__(self, function: Callable) -> None:
        self._function = function
        self._compiled: Callable | None = None

    def __call__(self, *arguments: Any) -> Any:
        return self.compile()(*arguments)

    def compile(self) -> Callable:
        """Return the compiled function, from the cache if it is there."""
        if self._compiled is None:
            signature = _argument_types(self._function)
            try:
                self._compiled = self._through_cache(signature)
            except OSError:  # the cache cannot be written
                self._compiled = numba.njit(signature, **_OPTIONS)(self._function)
        return self._compiled

    def _through_cache(self, signature: tuple[types.Type, ...]) -> Callable:
        """Return the function compiled for `signature`, by loading it from the cache or adding it.

        Cached files that do not match their checksum are deleted and compiled again.
        """
        name = f"{self._function.__module__.rpartition('.')[2]}.{self._function.__name__}"
        folder, pattern = cache_folder(), f"{name}-*.nb[ci]"
        # The setting is global, so it is changed only while this one function is wrapped.
        locators, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, f"{__name__}.Locator"
        try:
            dispatcher = numba.njit(cache=True, **_OPTIONS)(self._function)
        finally:
            config.CACHE_LOCATOR_CLASSES = locators
        # numba runs whatever machine code it finds, so it is shown only files that are unchanged.
        checksum = folder / f"{name}.checksum"
        if is_sealed(checksum, folder.glob(pattern)):
            dispatcher.compile(signature)
        else:
            # Of processes that start side by side, one compiles and the others wait for it.
            with FileLock(folder / f"{name}.lock"):
                if not is_sealed(checksum, folder.glob(pattern)):
                    for damaged in list(folder.glob(pattern)):
                        damaged.unlink()
                dispatcher.compile(signature)
                seal(checksum, folder.glob(pattern))
        dispatcher.disable_compile()
        return dispatcher
