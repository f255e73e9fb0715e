title: An entity model that needs no labels, against strong baselines
settings:
  # The entity models are as the paper's text describes them.
  runs.yanglm.stored_state: after
  runs.setlm.stored_state: after
  runs.entitynlm.choose_at_every_word: false
  runs.entitynlm.raw_distance: false
  runs.entitynlm.mention_weight: 1.0
  runs.entitynlm.missed_weight: null
  report.mentions_counted_at: tokens
  runs: [ngram, rnn_large, rnn_tuned, rnn_cache, pointer, entity_pointer, yanglm, entitynlm, setlm]
  seeds: [1, 2, 3]
  train.threads: 1
  evaluate.threads: 1
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
conditions:
  ontogum: {corpus.source: pipeline/sources/ontogum.yaml}
  litbank: {corpus.source: pipeline/sources/litbank.yaml}
contender: entity_pointer
