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
    """Return the rules for which annotated mentions to keep, as all `models` were trained on them.

    Only models that use mentions count. Return `default` if there is none, since each then scores
    the same under any rules. Raise UserError if two models' rules differ.
    """
    rules = {
        name: trained.run.mentions
        for name, trained in models.items()
        if trained.model.uses_mentions()
    }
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
    """Score models on `texts`, and return a table that compares them and the scores behind it.

    The table has a row per genre, model and measure, such as perplexity. Each model is compared
    with the first. `seeds` maps each model's name to one trained model per seed. The scores map the
    same names to one `Evaluation` per seed.
    """
    scores, models = {}, {}
    params = _with_fewest_filter_runs(params)
    for name, trained_seeds in seeds.items():
        log.info("Scoring %s", name)
        scores[name] = [evaluate_texts(model, texts, params) for model in trained_seeds]
        vocabulary, source = trained_seeds[0].vocabulary, trained_seeds[0].run.model.source
        key = vocabulary.comparison_key() if isinstance(vocabulary, Vocabulary) else None
        models[name] = ScoredModel(
            seeds=[SeedScores(rows, pd.DataFrame(runs)) for rows, runs in scores[name]],
            vocabulary_size=len(vocabulary),
            vocabulary_key=key,
            tokens_key=source.output_digest if source else None,
        )
    first, *others = models
    for name in others:
        if models[name].vocabulary_key != models[first].vocabulary_key:
            message = "%s and %s differ in vocabulary, so their losses are not paired."
            log.warning(message, name, first)
    word_rows = [
        (number, word, tag)
        for number, text in texts.items()
        for word, tag in zip(text.document.words, text.document.tags, strict=True)
    ]
    genres = {number: text.document.genre for number, text in texts.items()}
    words = pd.DataFrame(word_rows, columns=["document", "word", "tag"])
    return compare(models, words, genres, report), scores


def _with_fewest_filter_runs(params: EvaluateParams) -> EvaluateParams:
    """Return `params` with at most two runs of the particle filter.

    One gives the reported scores, and one with fewer particles bounds its bias.
    """
    fewer = sorted(count for count in params.fewer_particles if count < params.particles)
    changes = {"filter_seeds": params.filter_seeds[:1], "fewer_particles": fewer[-1:]}
    return params.model_copy(update=changes)
