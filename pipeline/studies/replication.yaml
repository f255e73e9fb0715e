title: The paper's five runs, with three seeds, on mixed and on narrative text
settings:
  seeds: [1, 2, 3]
  train.threads: 1
  evaluate.threads: 1
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
conditions:
  ontogum: {corpus.source: pipeline/sources/ontogum.yaml}
  litbank: {corpus.source: pipeline/sources/litbank.yaml}
show: [verdicts, against_plain]
