"""A trained model on disk: a folder that needs nothing but the pretrained network it may name.

The folder includes a *probe*: a short story with the model's losses on it, by which it recognises
the code that trained it. A digest of the code would refuse every stored model after any
refactoring, but these losses change only when the equations do.
"""

import csv
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from pipeline.backbones.core.base import backbone_class
from pipeline.base.errors import UserError
from pipeline.base.files import (
    atomic_folder,
    check_format,
    damaged,
    file_digest,
    made_by_other_code,
    read_json,
    write_json,
)
from pipeline.base.validation import validate
from pipeline.config import MentionParams, RunSettings, Section
from pipeline.inference.gold import exact_losses, score_gold
from pipeline.inference.runtime import for_own_models
from pipeline.models.core.kinds import build_model, model_class
from pipeline.models.core.language_model import LanguageModel
from pipeline.text.document import Document, Mention
from pipeline.text.texts import Text, under_rules
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.texts import encode_text
from pipeline.tokens.tokeniser import Tokeniser

FORMAT_VERSION = 2
_IN_BACKBONE = ("embedding.", "lstm.")  # Format 1 has these weights at the model's top.
_REQUIRED_FILES = ("model.json", "vocabulary.json", "weights.safetensors")
_TRAINING_DIGESTS_FILE = "training_digests.npy"

# The probe has new and returning entities, near and far, with mentions of several lengths.
_SENTENCES = [
    "The old man met a woman , and he said that she was late .",
    "She gave him the key to the house and left .",
    "Then the man put it on a table , and they did not see the woman again .",
    "They said that the table was his .",
]
_ENTITIES = [
    [[0, 2], [8, 8], [17, 17], [27, 28], [50, 50]],
    [[4, 5], [11, 11], [15, 15], [40, 41]],
    [[18, 22], [30, 30]],
    [[32, 33], [47, 48]],
    [[36, 36], [44, 44]],
]
# A probe's losses may be off by this many nats. Other hardware rounds differently, and a deep
# network piles that up.
_TOLERANCE, _TOLERANCE_IF_PRETRAINED = 1e-3, 1e-2


class Probe(Section):
    """An annotated story, and the losses that a model gave on it when it was stored."""

    sentences: list[str]  # with a blank between words
    entities: list[list[list[int]]]  # the first and last word of each one's mentions
    losses: dict[str, list[float]]  # by protocol, in nats


def make_probe(model: LanguageModel, tokeniser: Tokeniser, rules: MentionParams) -> Probe:
    """Return a fixed short story with this model's losses on it, rounded to five decimals.

    This probe is stored with the model, so that loading can check that it still scores the same.
    """
    story = Probe(sentences=_SENTENCES, entities=_ENTITIES, losses={})
    losses = _probe_losses(story, model, tokeniser, rules)
    rounded = {name: values.astype(float).round(5).tolist() for name, values in losses.items()}
    return story.model_copy(update={"losses": rounded})


def passes_probe(
    probe: Probe, model: LanguageModel, tokeniser: Tokeniser, rules: MentionParams
) -> bool:
    """Return whether the model's losses on the short story in `probe` match those stored there."""
    losses = _probe_losses(probe, model, tokeniser, rules)
    tolerance = _TOLERANCE_IF_PRETRAINED if model.settings.source else _TOLERANCE
    return all(
        len(losses.get(name, ())) == len(stored)
        and np.allclose(losses[name], stored, rtol=0, atol=tolerance)
        for name, stored in probe.losses.items()
    )


def _probe_losses(
    probe: Probe, model: LanguageModel, tokeniser: Tokeniser, rules: MentionParams
) -> dict[str, np.ndarray]:
    """Return the model's losses in nats on the short test story in `probe`, by column name.

    They are `nll_gold` (entity labels given) and `nll_joint` (predicted too), and `nll_marginal`
    (summed out) if the model can give it exactly.
    """
    story = Document(None, 1)
    for sentence in probe.sentences:
        story.sentence_starts.append(len(story.words))
        story.words += sentence.split()
    story.tags = [""] * len(story.words)
    for number, spans in enumerate(probe.entities):
        story.mentions += [Mention(first, last, str(number)) for first, last in spans]
    text = under_rules(Text("probe", story, None), rules)
    documents = model.backbone.with_frozen_states([encode_text(text, 0, tokeniser)])
    gold = score_gold(model, documents)
    return {name: gold[name] for name in ("nll_gold", "nll_joint")} | exact_losses(model, documents)


@dataclass(frozen=True)
class TrainedModel:
    """A model together with its tokeniser and the settings that it was trained with."""

    model: LanguageModel
    vocabulary: Tokeniser
    run: RunSettings
    learned: np.ndarray | None = None  # digests of its training text; older folders have none

    def with_states(
        self, documents: list[EncodedDocument], states: Path | None
    ) -> list[EncodedDocument]:
        """Return `documents` with a pretrained network's hidden states, if the model builds on one.

        The states are read from the folder `states`. They are computed afresh if that is None, or
        if training has changed the network.
        """
        backbone = self.model.backbone
        is_tuned = backbone.output_layer and backbone.output_layer.is_tuned
        return backbone.with_frozen_states(documents, None if is_tuned else states)


def save_model(
    folder: Path, trained: TrainedModel, seed: int, history: list[dict[str, float]], best_epoch: int
) -> None:
    """Write the model's weights, vocabulary and settings to `folder`, replacing it whole.

    `history` has a row of measures per epoch, and goes into history.csv.
    """
    model = trained.model
    about = {
        "format_version": FORMAT_VERSION,
        "title": _title(model),
        "baseline": model.baseline,
        "is_counted": model.is_counted,
        "parameters": model.parameter_count(),
        "seed": seed,
        "best_epoch": best_epoch,
        "run": trained.run.model_dump(),
        "probe": make_probe(model, trained.vocabulary, trained.run.mentions).model_dump(),
    }
    with atomic_folder(folder) as draft:
        trained.vocabulary.save(draft / "vocabulary.json")
        # safetensors refuses tensors that share memory, as tied weights do.
        copies = {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()}
        (draft / "weights.safetensors").write_bytes(save(copies))
        if trained.learned is not None:
            np.save(draft / _TRAINING_DIGESTS_FILE, trained.learned)
        write_json(draft / "model.json", about | {"checksums": _checksums(draft)})
        with (draft / "history.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, history[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(history)


def _title(model: LanguageModel) -> str:
    """Return the model's name for reports, such as "EntityNLM" or "EntityNLM on Transformer".

    The defaults, an LSTM and whole words, go unsaid. Subword tokens add ", pieces".
    """
    settings = model.settings
    backbone = backbone_class(settings.backbone).title
    if settings.source:
        return _title_on_pretrained(model, Path(settings.source.name).name)
    names = {"kind": settings.kind, "hidden": settings.hidden, "backbone": backbone}
    title = model.title.format_map(settings.options | names)
    if settings.backbone != "lstm" and "{backbone}" not in model.title:
        title += f" on {backbone}"
    return f"{title}, pieces" if settings.pieces else title


def _title_on_pretrained(model: LanguageModel, network: str) -> str:
    """Return the name for reports of a model on a pretrained `network`, as "Pointer on gpt2"."""
    settings, layer = model.settings, model.backbone.output_layer
    names = {"kind": settings.kind, "hidden": settings.hidden, "backbone": network}
    title = model.title.replace("-{hidden}", "").format_map(settings.options | names)
    if "{backbone}" not in model.title:
        title += f" on {network}"
    elif layer and layer.is_shifted:
        title += ", adapted"
    return f"{title}, LoRA" if layer and layer.is_tuned else title


def _checksums(folder: Path) -> dict[str, str]:
    """Return a checksum for each of a model folder's data files, by file name.

    The files are the vocabulary and, where present, the weights and the hashes of the training
    text.
    """
    # Of the vocabulary's content, not its bytes, since git may change a text file's line ends.
    vocabulary = json.dumps(read_json(folder / "vocabulary.json"), sort_keys=True)
    binary = (
        name for name in ("weights.safetensors", _TRAINING_DIGESTS_FILE) if (folder / name).exists()
    )
    return {
        "vocabulary.json": hashlib.sha256(vocabulary.encode()).hexdigest(),
        **{name: file_digest(folder / name) for name in binary},
    }


def load_model_folder(folder: Path, device: torch.device) -> TrainedModel:
    """Return the model stored in `folder`, in evaluation mode, on `device` (the CPU for `mps`).

    Raise UserError if the folder is incomplete, damaged, or made by code with other equations.
    """
    if missing := [name for name in _REQUIRED_FILES if not (folder / name).is_file()]:
        fault = f"lacks {', '.join(missing)}" if folder.is_dir() else "is not a folder"
        raise UserError(
            f"{folder} {fault}. A model on Hugging Face is given as hf:NAME. In a project, "
            "`dvc repro` writes models to data/models/RUN-SEED."
        )
    path = folder / "model.json"
    about = read_json(path)
    about = about if isinstance(about, dict) else {}
    check_format(path, about.get("format_version"), FORMAT_VERSION)
    run = validate(RunSettings, about.get("run"), str(path), "run.")
    kind, backbone = model_class(run.model.kind), backbone_class(run.model.backbone)
    validate(kind.Options, run.model.options, str(path), "run.model.options.")
    validate(backbone.Options, run.model.backbone_options, str(path), "run.model.backbone_options.")
    backbone.check(run.model)
    vocabulary = backbone.open_tokeniser(folder / "vocabulary.json")
    checksums = _checksums(folder)
    stated = about.get("checksums", checksums)  # the first release wrote none
    stated = stated if isinstance(stated, dict) else {}
    for name in (*checksums, *stated):
        if stated.get(name) != checksums.get(name):
            raise damaged(folder / name, "its checksum is not the one in model.json")
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        model = build_model(run.model, len(vocabulary), vocabulary.roles)
    try:
        weights = load((folder / "weights.safetensors").read_bytes())
        if about["format_version"] == 1:
            weights = {
                f"backbone.{name}" if name.startswith(_IN_BACKBONE) else name: value
                for name, value in weights.items()
            }
        model.load_state_dict(weights)
    except (SafetensorError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[-1].strip()
        if "checksums" in about:  # so the weights are whole
            raise made_by_other_code(folder, cause) from None
        raise damaged(folder / "weights.safetensors", f"or of another model: {cause}") from None
    if "probe" in about:  # folders of the first releases have none
        probe = validate(Probe, about["probe"], str(path), "probe.")
        if not passes_probe(probe, model, vocabulary, run.mentions):
            raise made_by_other_code(folder, "it no longer gives the scores that it stored")
    learned = (
        np.load(folder / _TRAINING_DIGESTS_FILE) if _TRAINING_DIGESTS_FILE in checksums else None
    )
    return TrainedModel(model.to(for_own_models(device)).eval(), vocabulary, run, learned)
