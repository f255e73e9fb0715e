title: The paper's models on as much text as the paper had
about: >-
  The runs train on the gold training splits of LitBank and OntoGUM, mixed with stretches of
  LitBank's training novels that a resolver labelled, and are tested on LitBank's gold excerpts.
  There is one seed, so the intervals leave out the luck of training.
settings:
  runs: [rnn_small, rnn_large, yanglm, entitynlm, setlm, yanglm_text]
  seeds: [1]
  train.patience: 1           # an epoch has seven times the default run's updates
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
  generation.passages: 1      # the study does not report them
conditions:
  novels:
    corpus.source: pipeline/sources/litbank.yaml
    resolvers: [resolver_quick]
    annotations.novels:
      source: pipeline/sources/litbank-novels.yaml
      split: train
      words: [2000, 12000]    # a novel's first 2,000 words or so are its gold excerpt
      resolver: data/resolvers/resolver_quick
    corpora.silver: {source: data/annotated, role: train}
    corpora.ontogum: {source: pipeline/sources/ontogum.yaml, role: train}
    vocab.corpus: silver
    vocab.min_count: 4
show: [verdicts, against_plain]
