title: Whether coreference helps GPT-2
settings:
  runs: [gpt2, gpt2_pointer, gpt2_entity_pointer, gpt2_oracle]
  seeds: [1, 2, 3]
  train.threads: 1
  evaluate.threads: 1
  evaluate.particles: 4       # these runs sum their decisions out exactly
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: []
  generation.passages: 1      # the study does not report them
conditions:
  ontogum: {corpus.source: pipeline/sources/ontogum.yaml}
  litbank: {corpus.source: pipeline/sources/litbank.yaml}
  ontogum-short: {corpus.source: pipeline/sources/ontogum.yaml, pretrained.gpt2.context: 64}
show: [against_plain]
