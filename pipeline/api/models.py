"""Loading a language model, from a folder of ours or from Hugging Face.

A name that starts with `hf:` stands for a Hugging Face model. No other file knows that prefix.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pipeline.api.arguments import NameOrFolder, as_path, as_path_or_none, exported
from pipeline.base.errors import UserError, option
from pipeline.base.files import file_digest
from pipeline.base.validation import validate
from pipeline.config import Device
from pipeline.project import defaults

if TYPE_CHECKING:
    import torch

    from pipeline.scoring.model import Model
    from pipeline.scoring.predictor import Predictor

_HUB_PREFIX = "hf:"


def is_hub_name(name: str) -> bool:
    """Return whether `name` is a Hugging Face model, such as "hf:gpt2", and not our folder."""
    return name.startswith(_HUB_PREFIX)


@exported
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
    """Return a language model, for `score`, `generate` and the other functions.

    Args:
        folder: A folder that the pipeline wrote, such as "data/models/yanglm-1", or "hf:NAME" for
            a model on Hugging Face, which is downloaded once. NAME may also be a local folder,
            and "hf:NAME@REVISION" pins a version. The keywords after `device` are for `hf:`.
        device: "cpu", "cuda" or "mps". By default it takes CUDA if there is one.
        context: How many tokens the model reads at once. Default: its limit, up to 2,048.
        stride: A longer text is read in windows that start this many tokens apart. Default: half
            the context.
        precision: "bfloat16" is less exact than "float32", and faster on hardware that has it.
        start_token: Whether the model reads its start token before each text. Without it, the
            first word has no surprisal.
        referent_weights: A file that `fit_referents` wrote, in place of the shipped weights.
        masked: The model is a masked one such as BERT, so `score` gives pseudo-surprisal.

    Returns:
        A `Model`.

    Example:
        >>> model = pipeline.load_model("hf:openai-community/gpt2", context=512)
    """
    from pipeline.scoring.model import Model
    from pipeline.scoring.wordings import with_wordings

    as_path(folder, "folder")
    weights = as_path_or_none(referent_weights or None, "referent_weights")
    chosen_device = named_device(device)
    if is_hub_name(str(folder)):
        options = {
            "context": context,
            "stride": stride,
            "precision": precision,
            "start_token": start_token,
        }
        predictor = _hub_predictor(str(folder), chosen_device, masked, options)
    elif context or stride or precision != "float32" or not start_token or masked:
        raise UserError(
            f"{option('context')}, {option('stride')}, {option('precision')}, "
            f"{option('start_token', False)} and {option('masked', True)} are for hf: models alone."
        )
    else:
        predictor = _folder_predictor(str(folder), chosen_device)
    return Model(with_wordings(predictor, weights))


def _hub_predictor(
    hub_name: str, device: "torch.device", masked: bool, options: dict[str, Any]
) -> "Predictor":
    """Load the Hugging Face model "hf:NAME", and return it wrapped as a scorer of words.

    It cannot yet predict which entity is mentioned next. `masked` says that it is a model such as
    BERT, and `options` are keywords of `load_model` such as `context`.
    """
    from pipeline.backbones._network import PretrainedOptions
    from pipeline.inference.causal_scorer import CausalScorer
    from pipeline.inference.masked_scorer import MaskedScorer
    from pipeline.inference.pretrained import Pretrained
    from pipeline.scoring.predictor import Predictor

    checked = validate(PretrainedOptions, options, "Wrong argument")
    name, origin = hub_name.removeprefix(_HUB_PREFIX), {"model": hub_name}
    if masked:
        scorer = MaskedScorer(name, device, checked)
        return Predictor(scorer, origin=origin, why_no_referents="is a masked language model")
    return Predictor(CausalScorer(Pretrained(name, device, checked)), origin=origin)


def _folder_predictor(name: str, device: "torch.device") -> "Predictor":
    """Load the trained model in the folder `name`, and return it wrapped for scoring and sampling.

    The result's `origin` records that name, and a hash of the weights as the model's revision.
    """
    from pipeline.inference.model_folder import load_model_folder
    from pipeline.scoring.predictor import Predictor

    folder = Path(name)
    if not (folder / "model.json").exists() and (folder / "config.json").exists():
        raise UserError(f"{name} is a Hugging Face model. Give it as {_HUB_PREFIX}{name}.")
    predictor = Predictor.of_run(load_model_folder(folder, device))
    revision = file_digest(folder / "weights.safetensors")
    return replace(predictor, origin={"model": name, "revision": revision})


def load_models(
    names: list[str], device: Device | None, **hub_options: Any
) -> "list[tuple[str, Model]]":
    """Return a pair (title, loaded model) for each model folder or "hf:NAME" in `names`.

    The title is the whole "hf:NAME", or the last part of the folder's path. `hub_options`, such as
    `context`, go to the Hugging Face models alone. If there is none, they go to the folders, so
    that `load_model` refuses them.
    """
    any_from_hub = any(map(is_hub_name, names))
    models = []
    for name in names:
        title = name if is_hub_name(name) else Path(name).resolve().name
        options = hub_options if is_hub_name(name) or not any_from_hub else {}
        models.append((title, load_model(name, device, **options)))
    return models


def named_device(device: Device | None) -> "torch.device":
    """Return the torch device for a name such as "cpu". None takes CUDA if there is one."""
    from pipeline.inference.runtime import choose_device

    return choose_device(defaults.with_arguments(defaults.EVALUATE, device=device).device, "device")
