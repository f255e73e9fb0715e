title: Who is mentioned next, by wordings and by a trained head
about: >-
  The plain SmolLM2 models take their referents from their wordings, and EntityPointer is a head on
  the smaller one. They may have read these corpora in their training. The wordings' weights are the
  shipped ones on GUM, and are otherwise fitted to the corpus's training split, as the head is. The
  mentions in Natural Stories are model-labelled.
settings:
  runs: [gpt2, gpt2_entity_pointer]
  pretrained.gpt2.name: HuggingFaceTB/SmolLM2-135M
  pretrained.gpt2.context: 2048
  pretrained.gpt2.inner_layers: [20] # two thirds of the way up, as for GPT-2
  seeds: [1]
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
    tasks.inscript: {fit_documents: 150, networks: [HuggingFaceTB/SmolLM2-360M]}
  gum:
    corpus.source: pipeline/sources/gum.yaml
    mentions.drop_singletons: false
    tasks.referents: {networks: [HuggingFaceTB/SmolLM2-360M]}
    tasks.implicit-causality: {networks: [HuggingFaceTB/SmolLM2-360M]}
    tasks.reading-times: {resolver: pipeline/coref/shipped/gum}
  ontogum:
    corpus.source: pipeline/sources/ontogum.yaml
    tasks.referents: {fit_documents: 36}
