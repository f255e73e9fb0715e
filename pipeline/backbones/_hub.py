"""Opening a Hugging Face model by name or folder. None of its own code runs."""

import math
import re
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

from pipeline.base.errors import UserError, quoted

_OWN_CODE_ONLY: dict[str, Any] = {"trust_remote_code": False}
_LIMITS = ("max_position_embeddings", "max_seq_len", "max_target_positions")


class Checkpoint(NamedTuple):
    network: Any
    tokenizer: Any
    revision: str | None  # the hub's commit; None for a folder


def open_checkpoint(name: str) -> Checkpoint:
    """A language model. `name` is a folder, or a hub name that may end in `@REVISION`."""

    def check(config: Any) -> None:
        if _is_masked(config):
            raise UserError(
                f"{name} is a masked language model, which does not read from left to right. "
                "`score --masked` gives its pseudo-surprisal. For all else, give a causal language "
                "model such as openai-community/gpt2."
            )
        if (
            config.is_encoder_decoder
            or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        ):
            raise UserError(
                f"{name} is a {config.model_type} model, which does not predict a text from left "
                "to right; give a causal language model such as openai-community/gpt2."
            )

    return _open(name, transformers.AutoModelForCausalLM, check)


def open_masked(name: str) -> Checkpoint:
    """Return a masked language model, such as BERT, with its output layer."""

    def check(config: Any) -> None:
        if not _is_masked(config):
            raise UserError(
                f"{name} is a {config.model_type} model, and no masked language model. Leave out "
                "--masked, or give one such as FacebookAI/roberta-base."
            )

    return _open(name, transformers.AutoModelForMaskedLM, check)


def _is_masked(config: Any) -> bool:
    """Return whether the model reads both ways. XLM calls a decoder `causal`."""
    is_decoder = any(getattr(config, key, False) for key in ("is_decoder", "causal"))
    has_masked_head = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    return has_masked_head and not (is_decoder or config.is_encoder_decoder)


def open_encoder(name: str, depth: int) -> Checkpoint:
    """The first `depth` layers of a model that reads both ways."""

    def shorten(config: Any) -> None:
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
    """How many tokens it has positions for, which may be infinitely many."""
    config = network.config.get_text_config()
    longest = next(filter(None, (getattr(config, key, None) for key in _LIMITS)), -1)
    for name, layer in network.named_modules():  # RoBERTa's positions start after its padding
        if name.endswith("position_embeddings") and getattr(layer, "padding_idx", None) is not None:
            longest -= layer.padding_idx + 1
    return longest if longest > 0 else math.inf


def _open(name: str, auto_class: Any, check: Callable[[Any], None]) -> Checkpoint:
    place, revision = _locate(name)
    options = _OWN_CODE_ONLY | {"revision": revision}
    with _naming_the_cause(name), _without_load_report(), _without_hub_kernels():
        config = transformers.AutoConfig.from_pretrained(place, **options)
        check(config)
        # Either setting can make transformers fetch and run a kernel from the hub.
        if "/" in str(config._attn_implementation) or hasattr(config, "quantization_config"):
            raise UserError(f"{name} is quantised or names a kernel; give its plain weights.")
        if "flash" in str(config._attn_implementation):  # it would come from the hub too
            config._attn_implementation = None
        tokenizer = transformers.AutoTokenizer.from_pretrained(place, **options)
        options |= {"config": config, "use_safetensors": True, "dtype": torch.float32}
        network, loading = auto_class.from_pretrained(place, output_loading_info=True, **options)
    if missing := sorted(key for key in loading["missing_keys"] if not key.startswith("pooler.")):
        raise UserError(f"{name} lacks weights that a language model needs, such as {missing[0]}.")
    if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"{name} has no tokeniser that gives offsets: it needs a tokenizer.json.")
    if len(tokenizer) > network.get_input_embeddings().num_embeddings:
        raise UserError(f"{name} has a tokeniser with more tokens than its weights have.")
    return Checkpoint(network.eval().requires_grad_(False), tokenizer, revision)


@contextmanager
def _without_hub_kernels() -> Iterator[None]:
    """Within the block, transformers finds no kernel on the hub, and takes its own layers.

    Some architectures look for one as soon as their module is imported, whatever the settings.
    """
    with ExitStack() as patches:
        if find_spec("kernels"):
            # The first is transformers' own reference to the second, so it is bound before that.
            for name in (
                "transformers.integrations.hub_kernels.get_kernel_hub",
                "kernels.get_kernel",
            ):
                patches.enter_context(patch(name, side_effect=FileNotFoundError, create=True))
        yield


@contextmanager
def _without_load_report() -> Iterator[None]:
    """It lists each layer that an encoder leaves unused. Missing ones get an error of ours.

    The bar for loading weights goes too, since it prints into logs. Downloads keep theirs.
    """
    level = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda bar, args, more: bar(*args, **more | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(hook)


def _locate(name: str) -> tuple[str, str | None]:
    if (folder := Path(name).expanduser()).is_dir() and name:
        if not (folder / "config.json").is_file():
            raise UserError(f"The folder {name} has no config.json, so it holds no model.")
        return str(folder), None
    repository, _, wanted = name.partition("@")
    with _naming_the_cause(name):
        config = hf_hub_download(repository, "config.json", revision=wanted or None)
    return repository, Path(config).parent.name  # the cache names a snapshot by its commit


@contextmanager
def _naming_the_cause(name: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # the libraries raise many kinds
        raise UserError(_cause(name, error)) from None


def _cause(name: str, error: BaseException) -> str:
    found: BaseException | None = error
    while found:  # transformers wraps the hub's errors
        match found:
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
        found = found.__cause__
    said = " ".join(str(error).split())
    if "trust_remote_code" in said:
        return f"{name} needs code of its own to run, and that is never run here."
    if "safetensors" in said and isinstance(error, OSError):
        return f"{name} has no weights in safetensors, and pickled weights are never opened."
    return f"{name} cannot be loaded: {re.split(r'(?<=[a-z`][.]) ', said)[0]}"
