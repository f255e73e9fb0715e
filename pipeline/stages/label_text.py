"""The stage in which a resolver labels the text of the entry NAME under `annotations`."""

from pathlib import Path

from pipeline.base import layout
from pipeline.base.files import remove
from pipeline.coref.annotator import Annotator
from pipeline.corpus.fetch import check_source_location
from pipeline.corpus.writers import write_corpus
from pipeline.inputs.entries import texts_of_entry
from pipeline.scoring.annotation import annotated
from pipeline.stages._device import training_device
from pipeline.stages._project import entry_of, project_params
from pipeline.text.document import MODEL_LABELLED_NOTE


def run(name: str) -> None:
    """Write the texts of `annotations.NAME` as CoNLL-U, with the mentions its resolver finds."""
    params = project_params()
    entry = entry_of(params.annotations, name, "annotations")
    check_source_location(Path(entry.source), f"annotations.{name}.source")
    annotator = Annotator(Path(entry.resolver), training_device())
    texts = texts_of_entry(entry, "train", annotator, params)
    out = layout.ANNOTATED / f"{name}.conllu"
    # Finished work is kept here, so that a stage that was killed goes on where it stopped.
    progress = out.with_name(f".{out.name}.done")
    annotations = annotated(annotator, texts, progress, precision="auto")
    write_corpus((annotation.document() for annotation in annotations), out, MODEL_LABELLED_NOTE)
    remove(progress)
