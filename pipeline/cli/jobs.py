"""What `--help` shows: the commands by job, each with an example. Stages are left to DVC."""

_SMALL = "hf:HuggingFaceTB/SmolLM2-135M"
JOBS = {
    "Reproduce and vary the paper": {
        "init": "init my-project --source litbank",
        "add": "add entity_pointer pointer",
        "status": "status",
        "study": "study replication --only ontogum",
        "compare": "compare data/models/rnn_small-1 data/models/setlm-1",
    },
    "Score texts and experiments": {
        "score": f"score {_SMALL} story.txt --out words.csv",
        "next": f'next {_SMALL} "[Ann]1 saw [Tom]2 and"',
        "generate": f'generate {_SMALL} --prompt "Ann left."',
        "task": f"task implicit-causality {_SMALL}",
        "fit-referents": f"fit-referents {_SMALL} --on corpus --out my.json",
    },
    "Find coreference": {
        "annotate": "annotate story.txt --out story.html",
        "coref-score": "coref-score gold.conllu found.conllu",
        "rerank": "rerank builtin-gum data/models/entitynlm-1",
    },
    "Read corpora": {
        "inspect": "inspect corpus --stats",
        "convert": "convert corpus --out corpus.jsonl",
    },
    "Measure speed": {"bench": "bench training --run rnn_small"},
}
