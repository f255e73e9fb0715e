title: The paper's models on as much text as the paper had
about: >-
  The runs train on the gold training splits of LitBank and OntoGUM, mixed with stretches of
  LitBank's training novels that our built-in resolver labelled, and are tested on LitBank's gold
  excerpts. As in the default run, training stops when three epochs have not lowered the
  development perplexity, or after the paper's number of epochs. EntityNLM has the authors'
  distance feature, whose weight is unsteady. Its choice of entity therefore swings from epoch to
  epoch, and its figures for that choice owe much to chance.
seed_by_seed: true
settings:
  runs: [rnn_small, rnn_large, yanglm, entitynlm, setlm]
  seeds: [1, 2, 3]
  # RNN-512 has only three epochs, which are slow. The others keep the default patience, since their
  # development perplexity often rises for one epoch and then falls further.
  runs.rnn_large.patience: 1
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
  generation.passages: 1      # the study does not report them
conditions:
  novels:
    corpus.source: pipeline/sources/litbank.yaml
    annotations.novels:
      source: pipeline/sources/litbank-novels.yaml
      split: train
      words: [2000, 12000]    # a novel's first 2,000 words or so are its gold excerpt
      resolver: pipeline/coref/shipped/litbank  # `builtin`, which saw only the training split
    corpora.silver: {source: data/annotated, role: train}
    corpora.ontogum: {source: pipeline/sources/ontogum.yaml, role: train}
    vocab.corpus: silver
    vocab.min_count: 4
show: [verdicts, against_plain]
