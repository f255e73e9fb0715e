title: The paper's models on as much text as the paper had
about: >-
  The runs train on the gold training splits of LitBank and OntoGUM, mixed with stretches of
  LitBank's training novels that a resolver labelled, and are tested on LitBank's gold excerpts.
  There is one seed, so the intervals leave out the luck of training. To save time, the runs train
  for two or three epochs, which is fewer than in the paper.
settings:
  runs: [rnn_small, rnn_large, yanglm, entitynlm, setlm, yanglm_text]
  seeds: [1]
  # An epoch has seven times the default run's updates.
  runs.rnn_small.epochs: 3
  runs.rnn_large.epochs: 2
  runs.yanglm.epochs: 3
  runs.entitynlm.epochs: 2
  runs.setlm.epochs: 3
  runs.yanglm_text.epochs: 3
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
