"""The names that a model's methods and parts had in the first release."""

from typing import Any

from torch import nn

_RENAMED = {
    "own_vectors": "none_and_new_vectors",
    "decide": "predict_referent",
    "decide_length": "predict_length",
    "decisions": "next_referent",
}


class ReleasedNames(nn.Module):
    """A model may define, override or call a method under either of its names."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for names in _RENAMED.items():
            for defined, other in (names, names[::-1]):
                if defined in vars(cls) and other not in vars(cls):
                    setattr(cls, other, vars(cls)[defined])

    def _part(self, name: str) -> Any:
        """The model's own part of that name, else its backbone's."""
        return self._modules.get(name) or getattr(self._modules.get("backbone"), name)

    embedding = property(lambda self: self._part("embedding"))
    lstm = property(lambda self: self._part("lstm"))
    dropout = property(lambda self: self._part("dropout"))
    input_dropout = property(lambda self: self._part("input_dropout"))
