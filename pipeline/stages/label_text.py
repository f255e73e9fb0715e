"""Have a resolver label the text of the entry NAME under `annotations`."""

from pathlib import Path

from pipeline.base import layout
from pipeline.coref.annotator import Annotator
from pipeline.corpus.fetch import check_place
from pipeline.inputs.entries import texts_of_entry
from pipeline.report.entity_page import write_annotated
from pipeline.stages._device import training_device
from pipeline.stages._project import entry_of, project_params


def run(name: str) -> None:
    params = project_params()
    entry = entry_of(params.annotations, name, "annotations")
    check_place(Path(entry.source), f"annotations.{name}.source")
    annotator = Annotator(Path(entry.resolver), training_device())
    texts = texts_of_entry(entry, "train", annotator, params)
    write_annotated(annotator, texts, layout.ANNOTATED / f"{name}.conllu")
