title: Whether entities pay with more text, and in long narratives
settings:
  corpus.source: pipeline/sources/litbank.yaml
  runs: [rnn_pieces, setlm_pieces, long_pointer, long_entity_pointer]
  train.threads: 1
  evaluate.threads: 1
  evaluate.particles: 32
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [8]
  generation.passages: 1      # the study does not report them
  # A novel's first 2,000 words or so are its gold excerpt.
  test_corpora.novels: {source: pipeline/sources/litbank-novels.yaml, words: [2000, 12000]}
# Each condition reads about 1.7 million words in all, so only the amount of distinct text varies.
conditions:
  silver-1300k: &silver
    seeds: [1, 2, 3]
    train.epochs: 2
    resolvers: [resolver_quick]
    annotations.novels1: &shard
      source: pipeline/sources/litbank-novels.yaml
      split: train
      words: [2000, 9000]
      resolver: data/resolvers/resolver_quick
    annotations.novels2: {<<: *shard, words: [9000, 16000]}
    corpora.silver: {source: data/annotated, role: pretrain}
  silver-660k:
    <<: *silver
    seeds: [1]
    corpora.silver: {source: data/annotated, role: pretrain, share: 0.5, epochs: 2}
  silver-330k:
    <<: *silver
    seeds: [1]
    corpora.silver: {source: data/annotated, role: pretrain, share: 0.25, epochs: 4}
  gold:
    # The pointer with a span of 1,024 shows that the long pointer is no weaker for its shorter one.
    runs: [rnn_pieces, setlm_pieces, pointer_pieces, long_pointer, long_entity_pointer]
    train.epochs: 10
show: [scale, distance, against_plain]
