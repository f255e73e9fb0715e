title: The coreference resolver
settings:
  resolvers: [resolver]
  train.threads: 1
conditions:
  ontogum: {corpus.source: pipeline/sources/ontogum.yaml}
  litbank: {corpus.source: pipeline/sources/litbank.yaml}
