"""The stage that scores every run, over its seeds, on the entry NAME under `test_corpora`."""

from dataclasses import replace
from pathlib import Path

from pipeline.base import layout
from pipeline.base.files import atomic_folder, write_json
from pipeline.base.terminal import say
from pipeline.corpus.fetch import check_source_location
from pipeline.corpus.overlap import StoredSplit, split_passage_digests
from pipeline.corpus.tables import stored_texts
from pipeline.inference.evaluate import write_scores
from pipeline.inputs.entries import holds_prose, write_tables
from pipeline.report.comparison import figures_by_model, for_terminal
from pipeline.report.results import load_results_on
from pipeline.report.scorecard import save_scorecard
from pipeline.scoring.comparison import compare_models, shared_rules
from pipeline.scoring.held_out import held_out
from pipeline.stages._models import project_model
from pipeline.stages._project import entry_of, project_params


def run(name: str) -> None:
    """Write every model's scores on the test corpus `name`, and the report that compares them.

    Texts that share a passage with training or development text are left out.
    """
    params = project_params()
    entry = entry_of(params.test_corpora, name, "test_corpora")
    check_source_location(Path(entry.source), f"test_corpora.{name}.source")
    models_by_run = {
        run: [project_model(run, seed) for seed in params.seeds] for run in params.runs
    }

    # DVC does not notice a change in the order of `runs`, so the output must not depend on it.
    def plainest_first(run: str) -> tuple[bool, int, str]:
        """Return a sort key that puts the kind `rnn` first, and then the smaller models."""
        model = models_by_run[run][0].model
        return model.settings.kind != "rnn", model.parameter_count(), run

    models_by_run = {run: models_by_run[run] for run in sorted(models_by_run, key=plainest_first)}
    first_models = {run: models[0] for run, models in models_by_run.items()}
    params = params.model_copy(update={"mentions": shared_rules(first_models, params.mentions)})
    tuned_on = split_passage_digests(
        *(
            StoredSplit(layout.CORPORA / corpus_name, "dev")
            for corpus_name in params.corpora_for("dev")
        )
    )
    with atomic_folder(layout.TESTED / name) as draft:  # It is laid out as a project is.
        corpus = draft / layout.CORPUS
        corpus.mkdir(parents=True)
        style = next(iter(first_models.values())).vocabulary
        say(write_tables(entry, "test", style, params, corpus).description)
        texts = dict(stored_texts(corpus, "test"))
        if holds_prose(Path(entry.source)):
            # The tables list no mentions for prose, but the truth is that they are unknown.
            texts = {number: replace(text, mentions=None) for number, text in texts.items()}
        texts = held_out(texts, [tuned_on, *(model.learned for model in first_models.values())])
        table, scores = compare_models(models_by_run, texts, params.evaluate, params.report)
        for run, run_scores in scores.items():
            for seed, seed_scores in zip(params.seeds, run_scores, strict=True):
                write_scores(seed_scores, draft / layout.scores_folder(run, seed))
        save_scorecard(load_results_on(params, name, draft).card, draft / layout.SCORECARD)
    write_json(layout.report_on_corpus(name), figures_by_model(table))
    say(for_terminal(table[table["genre"].isna()]))
