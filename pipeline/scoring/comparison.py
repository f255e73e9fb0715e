"""The report's measures for any trained models on any texts, each against the first."""

import logging
from collections.abc import Mapping, Sequence

import pandas as pd

from pipeline.base.errors import UserError
from pipeline.config import EvaluateParams, MentionParams, ReportParams
from pipeline.inference.evaluate import Evaluation, evaluate_texts
from pipeline.inference.model_folder import TrainedModel
from pipeline.measures.comparison import ScoredModel, compare
from pipeline.measures.named import SeedScores
from pipeline.text.texts import Text
from pipeline.tokens.words import Vocabulary

log = logging.getLogger(__name__)


def shared_rules(models: Mapping[str, TrainedModel], default: MentionParams) -> MentionParams:
    """A model without entities scores the same under any."""
    users = (name for name, each in models.items() if each.model.uses_mentions())
    rules = {name: models[name].run.mentions for name in users}
    first = next(iter(rules), None)
    if first is None:
        return default
    if other := next((name for name in rules if rules[name] != rules[first]), None):
        raise UserError(
            f"{first} and {other} were trained under different `mentions` settings, so their "
            "labels differ. Compare each with a plain model."
        )
    return rules[first]


def compare_models(
    seeds: Mapping[str, Sequence[TrainedModel]],
    texts: Mapping[int, Text],
    params: EvaluateParams,
    report: ReportParams,
) -> tuple[pd.DataFrame, dict[str, list[Evaluation]]]:
    """A row per genre, model and measure; and each model's scores with each of its seeds."""
    scores, models = {}, {}
    params = _with_fewest_filter_runs(params)
    for name, own in seeds.items():
        log.info("Scoring %s", name)
        scores[name] = [evaluate_texts(model, texts, params) for model in own]
        words, source = own[0].vocabulary, own[0].run.model.source
        models[name] = ScoredModel(
            seeds=[SeedScores(rows, pd.DataFrame(runs)) for rows, runs in scores[name]],
            vocabulary_size=len(words),
            vocabulary_key=words.comparison_key() if isinstance(words, Vocabulary) else None,
            tokens_key=source and source.output_digest,
        )
    first, *others = models
    for name in (n for n in others if models[n].vocabulary_key != models[first].vocabulary_key):
        log.warning("%s and %s differ in vocabulary, so their losses are not paired.", name, first)
    rows = [
        (number, *word)
        for number, text in texts.items()
        for word in zip(text.document.words, text.document.tags, strict=True)
    ]
    genres = {number: text.document.genre for number, text in texts.items()}
    return compare(
        models, pd.DataFrame(rows, columns=["document", "word", "tag"]), genres, report
    ), scores


def _with_fewest_filter_runs(params: EvaluateParams) -> EvaluateParams:
    """Return `params` with two runs of the filter: the reported one, and one to bound its bias."""
    fewer = sorted(count for count in params.fewer_particles if count < params.particles)
    changes = {"filter_seeds": params.filter_seeds[:1], "fewer_particles": fewer[-1:]}
    return params.model_copy(update=changes)
