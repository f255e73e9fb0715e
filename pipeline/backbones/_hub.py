"""Opening a Hugging Face model from a folder or by its name on the hub.

A model is treated as data: no code that comes with it runs, no kernel is fetched for it, and only
weights in safetensors are opened. Whatever goes wrong becomes a UserError that names the cause.

Everywhere here, `name` is a folder, or a name on the hub that may end in `@REVISION`.
"""

import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import transformers
from huggingface_hub import errors, hf_hub_download
from transformers.utils import logging

from pipeline.backbones._bfloat16 import keep_states_in_float32, restore_sensitive_weights
from pipeline.backbones._fitting import parameters_in, parameters_on_hub, require_fit, weight_files
from pipeline.base import process
from pipeline.base.errors import UserError, has_option, option, quoted

# The keys under which different architectures state their longest input.
_LENGTH_KEYS = ("max_position_embeddings", "max_seq_len", "max_target_positions")
_TOKENISER_FILES = ("tokenizer.json", "tokenizer_config.json")


class Checkpoint(NamedTuple):
    """An opened model. Its network is on the CPU, in evaluation mode, and takes no gradients."""

    network: Any
    tokenizer: Any
    revision: str | None  # The commit on the hub, or None for a folder.


def open_checkpoint(
    name: str, precision: str = "float32", device: torch.device | None = None
) -> Checkpoint:
    """Return the causal language model `name`, with weights in `precision` and states in float32.

    Raise UserError if it is another kind of model, or cannot fit in memory or later on `device`.
    """

    def require_causal(config: Any) -> None:
        """Raise UserError unless the configuration is that of a causal language model."""
        if _is_masked(config):
            message = (
                f"{name} is a masked language model, which does not read from left to right. "
                "Give a causal language model such as openai-community/gpt2."
            )
            if has_option("masked"):
                message += f" With {option('masked', True)}, `score` gives its pseudo-surprisal."
            raise UserError(message)
        has_causal_head = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        if config.is_encoder_decoder or not has_causal_head:
            raise UserError(
                f"{name} is a {config.model_type} model, which does not predict a text from left "
                "to right; give a causal language model such as openai-community/gpt2."
            )

    return _open(name, transformers.AutoModelForCausalLM, require_causal, precision, device)


def open_masked(
    name: str, precision: str = "float32", device: torch.device | None = None
) -> Checkpoint:
    """Return the masked language model `name`, such as BERT, with its output layer.

    `precision` and `device` are as for `open_checkpoint`.
    """

    def require_masked(config: Any) -> None:
        """Raise UserError unless the configuration is that of a masked language model."""
        if not _is_masked(config):
            raise UserError(
                f"{name} is a {config.model_type} model, and no masked language model. Leave out "
                f"{option('masked', True)}, or give one such as FacebookAI/roberta-base."
            )

    return _open(name, transformers.AutoModelForMaskedLM, require_masked, precision, device)


def open_encoder(name: str, depth: int) -> Checkpoint:
    """Return the first `depth` layers of the masked model `name`, without its output layer."""

    def shorten(config: Any) -> None:
        """Cut the configuration down to `depth` layers, or raise UserError if it cannot be."""
        if not _is_masked(config):
            raise UserError(
                f"{name} is a {config.model_type} model, and no encoder; give one such as "
                "FacebookAI/roberta-base."
            )
        if depth > config.num_hidden_layers:
            raise UserError(f"{name} has {config.num_hidden_layers} layers, and no layer {depth}.")
        config.num_hidden_layers = depth

    return _open(name, transformers.AutoModel, shorten)


def longest_input(network: Any) -> float:
    """Return the most tokens that the network can read at once, or infinity if it has no limit."""
    config = network.config.get_text_config()
    stated_limits = (getattr(config, key, None) for key in _LENGTH_KEYS)
    longest = next((limit for limit in stated_limits if limit), -1)
    # RoBERTa numbers its positions from after its padding index, so the first ones are unusable.
    for name, layer in network.named_modules():
        if name.endswith("position_embeddings") and getattr(layer, "padding_idx", None) is not None:
            longest -= layer.padding_idx + 1
    return longest if longest > 0 else math.inf


def _is_masked(config: Any) -> bool:
    """Return whether the configuration is that of a masked model, which reads both ways."""
    # Some masked architectures can be set up as decoders. XLM calls that setting `causal`.
    is_decoder = any(getattr(config, key, False) for key in ("is_decoder", "causal"))
    has_masked_head = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    return has_masked_head and not (is_decoder or config.is_encoder_decoder)


def _open(
    name: str,
    auto_class: Any,
    prepare_config: Callable[[Any], None],
    precision: str = "float32",
    device: torch.device | None = None,
) -> Checkpoint:
    """Return the model `name` as transformers' `auto_class` loads it, or raise UserError.

    `prepare_config` gets the configuration before any weights load, and may change or refuse it.
    """
    location, revision, folder = _locate(name)
    if process.is_ours():
        _hide_scipy_from_transformers()
    with _naming_the_cause(name), _without_load_report(), _without_hub_kernels():
        weights = weight_files(folder)
        # A commit never changes. So once its files are here, the hub need not be asked for each
        # optional file that it lacks.
        is_downloaded = bool(weights) and all((folder / file).exists() for file in _TOKENISER_FILES)
        options: dict[str, Any] = {
            "trust_remote_code": False,
            "revision": revision,
            "local_files_only": is_downloaded,
        }
        config = transformers.AutoConfig.from_pretrained(location, **options)
        prepare_config(config)
        # Either setting can make transformers fetch and run a kernel from the hub.
        attention = str(config._attn_implementation)
        if "/" in attention or hasattr(config, "quantization_config"):
            raise UserError(f"{name} is quantised or names a kernel; give its plain weights.")
        # Flash attention would come from the hub too, so the default takes its place.
        if "flash" in attention:
            config._attn_implementation = None
        if revision and not weights:
            parameters = parameters_on_hub(location, revision)
        else:
            parameters = parameters_in(weights)
        require_fit(name, parameters, precision, device)
        tokenizer = transformers.AutoTokenizer.from_pretrained(location, **options)
        # No `device_map` is given, since that would need the optional package accelerate.
        options |= {"config": config, "use_safetensors": True, "dtype": getattr(torch, precision)}
        network, report = auto_class.from_pretrained(location, output_loading_info=True, **options)

    # transformers fills missing weights with random ones. Only the pooler's are never used here.
    missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
    if missing:
        raise UserError(f"{name} lacks weights that a language model needs, such as {missing[0]}.")
    if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"{name} has no tokeniser that gives offsets: it needs a tokenizer.json.")
    if len(tokenizer) > network.get_input_embeddings().num_embeddings:
        raise UserError(f"{name} has a tokeniser with more tokens than its weights have.")
    network.eval().requires_grad_(False)
    if precision == "bfloat16":
        restore_sensitive_weights(network, weight_files(folder))
        keep_states_in_float32(network)
    return Checkpoint(network, tokenizer, revision)


def _locate(name: str) -> tuple[str, str | None, Path]:
    """Return the model's repository on the hub, the commit to load, and its folder in the cache.

    For a model in a folder of its own, they are that folder's name, None and that folder.
    """
    folder = Path(name).expanduser()
    if name and folder.is_dir():  # An empty name would mean the current folder.
        if not (folder / "config.json").is_file():
            raise UserError(f"The folder {name} has no config.json, so it holds no model.")
        return str(folder), None, folder
    repository, _, revision = name.partition("@")
    with _naming_the_cause(name):
        config_path = hf_hub_download(repository, "config.json", revision=revision or None)
    # The hub's cache names the folder of a snapshot after its commit.
    snapshot = Path(config_path).parent
    return repository, snapshot.name, snapshot


def _hide_scipy_from_transformers() -> None:
    """Make transformers believe from now on that SciPy is not installed.

    It would import SciPy's optimisers with every model, for a loss that only detectors of objects
    in images use. It keeps the answer to its question. If it stops doing so, only time is lost.
    """
    is_available = getattr(transformers.utils, "is_scipy_available", None)
    if not is_available or not hasattr(is_available, "cache_clear"):
        return
    is_available.cache_clear()
    scipy = sys.modules.get("scipy")
    sys.modules["scipy"] = None  # type: ignore[assignment]  # Python's mark for a missing module
    try:
        is_available()
    finally:
        del sys.modules["scipy"]
        if scipy:
            sys.modules["scipy"] = scipy


@contextmanager
def _without_hub_kernels() -> Iterator[None]:
    """Make transformers find no kernel on the hub within the block, so that it uses its own layers.

    Some architectures look for one as soon as their module is imported, whatever the settings.
    """
    with ExitStack() as patches:
        if find_spec("kernels"):
            # The first is transformers' own reference to the second. Patching it first makes
            # transformers bind the real function, which is then restored after the block.
            for target in (
                "transformers.integrations.hub_kernels.get_kernel_hub",
                "kernels.get_kernel",
            ):
                patches.enter_context(patch(target, side_effect=FileNotFoundError, create=True))
        yield


@contextmanager
def _without_load_report() -> Iterator[None]:
    """Silence transformers' warnings and its progress bar for loading weights within the block.

    Its report would list each layer that an encoder leaves unused, and `_open` has its own error
    for missing ones. The bar would print into logs. Downloads keep their bars.
    """

    def disabled_bar(make_bar: Any, args: Any, keywords: dict[str, Any]) -> Any:
        return make_bar(*args, **keywords | {"disable": True})

    previous_level = logging.get_verbosity()
    previous_hook = logging.set_tqdm_hook(disabled_bar)
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(previous_level)
        logging.set_tqdm_hook(previous_hook)


@contextmanager
def _naming_the_cause(name: str) -> Iterator[None]:
    """Turn a library's error within the block into a UserError that says why `name` won't load."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # The libraries raise many kinds.
        raise UserError(_failure_message(name, error)) from None


def _failure_message(name: str, error: BaseException) -> str:
    """Return one sentence that tells the user why the model `name` failed with `error`."""
    # transformers wraps the hub's errors in its own, so the whole chain of causes is searched.
    cause: BaseException | None = error
    while cause:
        match cause:
            case errors.GatedRepoError():
                return f"{name} is gated: accept its terms on the hub, then run `hf auth login`."
            case errors.RevisionNotFoundError():
                return f"The hub has no such revision of {name}."
            case errors.RepositoryNotFoundError() | errors.HFValidationError():
                return f"{quoted(name)} is neither a folder nor a model that the hub shows you."
            case errors.LocalEntryNotFoundError():
                return (
                    f"{name} is not in your cache or within reach; check its name and the network."
                )
        cause = cause.__cause__
    message = " ".join(str(error).split())
    if "trust_remote_code" in message:
        return f"{name} needs code of its own to run, and that is never run here."
    if "safetensors" in message and isinstance(error, OSError):
        return f"{name} has no weights in safetensors, and pickled weights are never opened."
    first_sentence = re.split(r"(?<=[a-z`][.]) ", message)[0]
    return f"{name} cannot be loaded: {first_sentence}"
