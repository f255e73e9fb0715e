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
    """Yield the accuracy and the mean surprisal in bits in predicting each mention's entity.

    The baseline predicts from recency, frequency and the like (salience) alone. Two more figures
    are the model's accuracy and surprisal minus the baseline's.
    """
    model.require_referents()
    texts = [
        under_rules(Text(str(document.name), document, None), model.rules)
        for document in documents(model, options)
    ]
    rows = model.score_mentions(texts, whole_phrases=True)
    text_of_mention = np.repeat(range(len(texts)), [len(text.kept) for text in texts])
    bootstrap = options.resampled_by(text_of_mention)
    is_right, bits = salience_baseline(texts)
    figures = [
        Figure("accuracy", bootstrap.mean(rows["rank"] == 1), "salience", bootstrap.mean(is_right)),
        Figure("bits", bootstrap.mean(rows["surprisal"]), "salience", bootstrap.mean(bits)),
    ]
    yield from figures
    for name, of_model, _, baseline in figures:  # Shared resamples make the difference paired.
        yield Figure(
            f"{name}_minus_salience", of_model - baseline, "no difference", of_model - of_model
        )
