"""Where each stage keeps its outputs, relative to the project. dvc.yaml names the same paths."""

from pathlib import Path

PARAMS = Path("params.yaml")
STAGES = Path("dvc.yaml")
CODE = Path("data/code")
SOURCE = Path("data/source")
CORPUS = Path("data/corpus")
CORPORA = Path("data/corpora")
ANNOTATED = Path("data/annotated")
WORDS_DIGEST = Path("data/digests/words.txt")
MENTIONS_DIGEST = Path("data/digests/mentions.txt")
VOCABULARY = Path("data/vocabulary.json")
VECTORS = Path("data/vectors.parquet")
STATES = Path("data/states")
FEATURES = Path("data/features")
RESOLVERS = Path("data/resolvers")
RUNS = Path("data/runs")
SIDE_BY_SIDE = Path("data/side-by-side.txt")
MODELS = Path("data/models")
SCORES = Path("data/scores")
TESTED = Path("data/tested")
CONTINUATIONS = Path("data/continuations.parquet")
VIEWER = Path("data/viewer.html")
CHECKPOINTS = Path(".checkpoints")
READY = CHECKPOINTS / "ready"
STUDIES = Path("pipeline/studies")
STUDY_COPIES = Path(".scratch/studies")
REPORTS = Path("reports")
STUDY_REPORTS = REPORTS / "studies"
CORPUS_REPORT = REPORTS / "corpus.json"


def run_file(run: str) -> Path:
    return RUNS / f"{run}.json"


def model_folder(run: str, seed: int) -> Path:
    return MODELS / f"{run}-{seed}"


def scores_folder(run: str, seed: int) -> Path:
    return SCORES / f"{run}-{seed}"


def resolver_report(name: str) -> Path:
    return REPORTS / "resolvers" / f"{name}.json"


def report_on_corpus(name: str) -> Path:
    return REPORTS / "corpora" / f"{name}.json"


def task_report(name: str) -> Path:
    return REPORTS / "tasks" / f"{name}.json"
