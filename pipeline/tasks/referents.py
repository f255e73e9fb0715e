"""Who is mentioned next, at the start of each mention of an annotated corpus.

Every model reads the mentions that its rules keep, so that an `hf:` model and one of ours with the
default rules answer the same questions.
"""

from collections.abc import Iterator

import numpy as np

from pipeline.tasks._passages import OPTIONS as OPTIONS
from pipeline.tasks._passages import documents
from pipeline.tasks._task import Figure, Options, Subject
from pipeline.text.texts import Text, under_rules
from pipeline.wordings.salience import salience_baseline


def run(model: Subject, options: Options) -> Iterator[Figure]:
    model.require_referents()
    texts = [
        under_rules(Text(str(document.name), document, None), model.rules)
        for document in documents(model, options)
    ]
    rows = model.score_mentions(texts, whole_phrases=True)
    sample = options.resampled_by(np.repeat(range(len(texts)), [len(t.kept) for t in texts]))
    is_right, bits = salience_baseline(texts)
    figures = [
        Figure("accuracy", sample.mean(rows["rank"] == 1), "salience", sample.mean(is_right)),
        Figure("bits", sample.mean(rows["surprisal"]), "salience", sample.mean(bits)),
    ]
    yield from figures
    for name, own, _, baseline in figures:  # both have the same resamples, so this is paired
        yield Figure(f"{name}_minus_salience", own - baseline, "no difference", own - own)
