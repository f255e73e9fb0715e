"""The default settings for using a loaded model.

No params.yaml changes them, so a model gives the same scores in any folder.
"""

from pipeline.base.validation import SectionT, validate
from pipeline.config import EvaluateParams, GenerationParams, MentionParams, Params, ReportParams

EVALUATE = EvaluateParams(
    split="test",
    particles=64,
    resample_below=0.5,
    filter_seeds=[1],
    fewer_particles=[16],
    device="auto",
    threads=None,
)
REPORT = ReportParams(resamples=2000, confidence=0.95, seed=1, calibration_bins=10)
# These rules apply to a model that was not trained under mention rules of its own.
MENTIONS = MentionParams(
    drop_singletons=True,
    drop_cross_sentence=True,
    overlap="outermost",
    max_length=25,
    one_word=False,
)
REPEATS = 4  # the number of independent particle filters that score a text
GENERATION = GenerationParams(
    passages=50, min_words=100, max_words=150, length=30, temperature=1.0, seed=1
)


def with_arguments(section: SectionT, **arguments: object) -> SectionT:
    """Return a copy of the settings `section`, overridden by the `arguments` that are not None.

    Raise UserError if one of them is not valid.
    """
    changes = {key: value for key, value in arguments.items() if value is not None}
    return validate(type(section), section.model_dump() | changes, "Wrong argument")


def with_default_scoring(params: Params) -> Params:
    """Return `params` with `evaluate`, `report` and `mentions` reset to the package's defaults.

    Its `evaluate.split` is kept, and so are the other sections, such as `corpus`.
    """
    evaluate = with_arguments(EVALUATE, split=params.evaluate.split)
    return params.model_copy(update={"evaluate": evaluate, "report": REPORT, "mentions": MENTIONS})
