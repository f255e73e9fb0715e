"""Where each stage keeps its outputs, relative to the project. dvc.yaml names the same paths."""

from pathlib import Path

PARAMS = Path("params.yaml")
STAGES = Path("dvc.yaml")
STUDIES = Path("pipeline/studies")  # the definitions of the studies that ship with the package

# DVC tracks data/, and git ignores it, since it holds corpus text and weights.
CODE = Path("data/code")  # a file per stage, with the digest of that stage's code
SOURCE = Path("data/source")  # the main corpus's files, as they were fetched
CORPUS = Path("data/corpus")  # the main corpus, as Parquet tables
CORPORA = Path("data/corpora")  # a folder of such tables per entry of `corpora`
ANNOTATED = Path("data/annotated")  # text that a resolver has labelled, per entry of `annotations`
WORDS_DIGEST = Path("data/digests/words.txt")  # a digest of the train and dev splits' words
MENTIONS_DIGEST = Path("data/digests/mentions.txt")  # a digest of those splits' mentions
VOCABULARY = Path("data/vocabulary.json")
VECTORS = Path("data/vectors.parquet")  # the pretrained vectors of the vocabulary's words
STATES = Path("data/states")  # a network's states on the corpus, per entry of `pretrained`
FEATURES = Path("data/features")  # an encoder's states on the corpus, per entry of `resolvers`
RESOLVERS = Path("data/resolvers")  # a folder per trained coreference resolver
RUNS = Path("data/runs")  # a file per run, with all the settings that are in force for it
SIDE_BY_SIDE = Path("data/side-by-side.txt")  # a placeholder, so that this stage has an output
MODELS = Path("data/models")  # a trained model per run and seed
SCORES = Path("data/scores")  # a model's scores per run and seed
TESTED = Path("data/tested")  # the models' scores, per entry of `test_corpora`
SCORECARD = Path("data/scorecard.json.gz")  # all that was measured, without any text
CONTINUATIONS = Path("data/continuations.parquet")
VIEWER = Path("data/viewer.html")

# Neither DVC nor git tracks work in progress.
CHECKPOINTS = Path(".checkpoints")
READY = CHECKPOINTS / "ready"  # results of `side-by-side` that wait for their own stages
CHECKED_CODE = CHECKPOINTS / "checked"  # per stage and run, the code that last matched its digest
STUDY_COPIES = Path(".scratch/studies")  # the copies of the project in which studies run

# reports/ is committed, and holds no corpus text.
REPORTS = Path("reports")
STUDY_REPORTS = REPORTS / "studies"
CORPUS_REPORT = REPORTS / "corpus.json"


def run_file(run: str) -> Path:
    """Return data/runs/RUN.json, the file with all settings of one named model configuration."""
    return RUNS / f"{run}.json"


def model_folder(run: str, seed: int) -> Path:
    """Return data/models/RUN-SEED, the folder of the model trained with these settings and seed."""
    return MODELS / f"{run}-{seed}"


def scores_folder(run: str, seed: int) -> Path:
    """Return data/scores/RUN-SEED, the folder for the evaluation scores of one trained model."""
    return SCORES / f"{run}-{seed}"


def tested_scorecard(name: str) -> Path:
    """Return the path of the gzipped JSON of all that was measured on the test corpus `name`."""
    return TESTED / name / SCORECARD


def task_table(name: str) -> Path:
    """Return data/tasks/NAME.csv, the table of results on one evaluation task of params.yaml.

    It has a row per model configuration (run) and measure.
    """
    return Path("data/tasks") / f"{name}.csv"


def resolver_table(name: str) -> Path:
    """Return data/resolved/NAME.csv, the table of a coreference resolver's scores by measure."""
    return Path("data/resolved") / f"{name}.csv"


def resolver_report(name: str) -> Path:
    """Return reports/resolvers/NAME.json, the file with a coreference resolver's scores."""
    return REPORTS / "resolvers" / f"{name}.json"


def report_on_corpus(name: str) -> Path:
    """Return reports/corpora/NAME.json, the file with all models' results on one test corpus."""
    return REPORTS / "corpora" / f"{name}.json"


def task_report(name: str) -> Path:
    """Return reports/tasks/NAME.json, the file with all models' results on one evaluation task."""
    return REPORTS / "tasks" / f"{name}.json"
