"""Loading a model. Nothing else knows what `hf:` means."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pipeline.base.errors import UserError, quoted
from pipeline.base.files import file_digest
from pipeline.base.validation import validate
from pipeline.config import Device
from pipeline.project import defaults

if TYPE_CHECKING:
    import torch

    from pipeline.scoring.model import Model

NameOrFolder = str | PathLike[str]
_HUB = "hf:"


def is_hub_name(name: str) -> bool:
    """Return whether `name` stands for a Hugging Face model, and not for a folder of ours."""
    return name.startswith(_HUB)


def load_model(
    folder: NameOrFolder,
    device: Device | None = None,
    *,
    context: int | None = None,
    stride: int | None = None,
    precision: Literal["float32", "bfloat16"] = "float32",
    start_token: bool = True,
    referent_weights: NameOrFolder | None = None,
    masked: bool = False,
) -> "Model":
    """Load a model folder such as data/models/yanglm-1, or `hf:NAME`, a Hugging Face causal LM.

    The keywords are for the latter, and docs/scoring.md describes them. With `masked`, the model
    is one such as BERT, for which `score` gives pseudo-surprisal.
    """
    from pipeline.inference.model_folder import load_model_folder
    from pipeline.scoring.model import Model
    from pipeline.scoring.wordings import with_wordings

    chosen, weights = named_device(device), Path(referent_weights) if referent_weights else None
    if is_hub_name(str(folder)):
        from pipeline.backbones._network import PretrainedOptions
        from pipeline.inference.causal_scorer import CausalScorer
        from pipeline.inference.masked_scorer import MaskedScorer
        from pipeline.inference.pretrained import Pretrained

        given = {
            "context": context,
            "stride": stride,
            "precision": precision,
            "start_token": start_token,
        }
        options = validate(PretrainedOptions, given, "Wrong argument")
        name, origin = str(folder).removeprefix(_HUB), {"model": str(folder)}
        if masked:
            scorer = MaskedScorer(name, chosen, options)
            model = Model(scorer, origin=origin, why_no_referents="is a masked language model")
        else:
            model = Model(CausalScorer(Pretrained(name, chosen, options)), origin=origin)
        return with_wordings(model, weights)
    if context or stride or precision != "float32" or not start_token or masked:
        raise UserError(
            "--context, --stride, --precision, --no-start-token and --masked are for hf: models "
            "alone."
        )
    if not (Path(folder) / "model.json").exists() and (Path(folder) / "config.json").exists():
        raise UserError(f"{folder} is a Hugging Face model. Give it as {_HUB}{folder}.")
    model = Model.of_run(load_model_folder(Path(folder), chosen))
    revision = file_digest(Path(folder) / "weights.safetensors")
    return with_wordings(
        replace(model, origin={"model": str(folder), "revision": revision}), weights
    )


def load_models(
    names: list[str], device: Device | None, **options: Any
) -> "list[tuple[str, Model]]":
    """Each with its title. Beside a Hugging Face model, a folder goes without `options`."""
    hub = [name for name in names if is_hub_name(name)]
    return [
        (
            name if name in hub else Path(name).resolve().name,
            load_model(name, device, **(options if name in (hub or names) else {})),
        )
        for name in names
    ]


def loaded(model: object) -> "Model":
    from pipeline.scoring.model import Model

    if not isinstance(model, Model):
        raise UserError(f"{quoted(model)} is not a model. `load_model` gives one.")
    return model


def named_device(device: Device | None) -> "torch.device":
    from pipeline.inference.runtime import choose_device

    return choose_device(defaults.with_arguments(defaults.EVALUATE, device=device).device, "device")
