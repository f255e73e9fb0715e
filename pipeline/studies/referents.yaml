title: Who is mentioned next, by wordings and by trained heads
settings:
  # gpt2 is the network as it is, so its referents come from its wordings and the shipped weights.
  runs: [gpt2, gpt2_entity_pointer]
  train.threads: 1
  evaluate.threads: 1
  evaluate.particles: 4       # these runs sum their decisions out exactly
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: []
  generation.passages: 1      # the study does not report them
conditions:
  inscript:
    corpus.source: pipeline/sources/inscript.yaml
    mentions.widen_heads: true
    tasks.inscript: {}
    tasks.referents: {}
  gum:
    corpus.source: pipeline/sources/gum.yaml
    mentions.drop_singletons: false
    resolvers: [resolver_quick]
    tasks.referents: {}
    tasks.implicit-causality: {}
    tasks.reading-times: {resolver: data/resolvers/resolver_quick}
  ontogum:
    corpus.source: pipeline/sources/ontogum.yaml
    tasks.referents: {}
grid:                         # a recent model may have read these corpora in its training
  pretrained.gpt2.name: [openai-community/gpt2, HuggingFaceTB/SmolLM2-135M]
