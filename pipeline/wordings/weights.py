"""The fitted weights as a small JSON file, with what they were fitted on."""

from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from pipeline.base.errors import UserError
from pipeline.base.files import check_format, read_json
from pipeline.base.validation import validate
from pipeline.config import Section
from pipeline.wordings.terms import TERMS

BUILTIN = Path(__file__).with_name("weights.json")
FORMAT_VERSION = 2


class Weights(Section):
    format_version: int = FORMAT_VERSION
    fitted: dict[str, Any]  # the model, the corpus and its credit
    widen_heads: bool  # the rule under which that corpus was read
    weights: dict[str, dict[str, float]]

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise UserError(f"{path} is not a file. `entitylm fit-referents` writes the weights.")
        values = read_json(path)
        values = values if isinstance(values, dict) else {}
        check_format(path, values.get("format_version"), FORMAT_VERSION)
        if values["format_version"] < FORMAT_VERSION:
            raise UserError(
                f"{path} was fitted to what an earlier release read of a wording, which was only "
                "its first token. `entitylm fit-referents` writes it anew."
            )
        found = validate(cls, values, str(path))
        for group, terms in TERMS.items():
            if wrong := set(terms.names) ^ set(found.weights.get(group, ())):
                raise UserError(
                    f"{path} does not have this version's weights: see {min(wrong)!r} under "
                    f"{group}. `entitylm fit-referents` writes them anew."
                )
        return found

    def tensors(self) -> dict[str, Tensor]:
        return {
            group: torch.tensor([self.weights[group][name] for name in terms.names])
            for group, terms in TERMS.items()
        }
