"""The Python interface under the name by which it is installed.

The wheel holds this file as entitylm/__init__.py.

The code is in the package `pipeline`, of which each project has its own copy. `entitylm.score` is
`pipeline.score`, and so on for every public name. `help(pipeline)` gives an overview.
"""

from typing import TYPE_CHECKING, Any

import pipeline

if TYPE_CHECKING:
    from pipeline import *  # noqa: F403
else:
    __all__ = pipeline.__all__

    def __getattr__(name: str) -> Any:
        """Return what `pipeline` has under this public name."""
        if name.startswith("_"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(pipeline, name)

    def __dir__() -> list[str]:
        """Return the public names."""
        return __all__
