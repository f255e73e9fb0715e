title: Whether coreference helps once names are visible
settings:
  runs: [rnn_pieces, setlm_pieces, transformer_pieces, pointer_pieces, entity_pointer_pieces]
  seeds: [1, 2, 3]
  train.threads: 1
  evaluate.threads: 1
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
conditions:
  ontogum: {corpus.source: pipeline/sources/ontogum.yaml}
show: [against_plain]
