# What `python -m pipeline add` copies into the optional sections of params.yaml.

pretrained:                   # a run on one of these brings it along; see docs/models.md
  gpt2:
    name: openai-community/gpt2
    context: 1024
    stride: null
    inner_layers: [8]

resolvers:                    # see docs/coreference.md
  resolver:
    encoder:
      name: FacebookAI/roberta-base # or a folder; FacebookAI/xlm-roberta-base for other languages (untried)
      layers: [4, 7, 10]      # whose states are used
      window: 512             # most tokens that it reads at once
    model: &resolver_model
      word_size: 512          # of a word's vector; the next two, of a span's and a pair's
      span_size: 256
      pair_size: 150
      longest_mention: 30     # in words
      spans_per_word: 0.25    # that are kept, beyond 16 for any short text
      antecedents: 30         # of each span, that are weighed closely
      passage: 1000           # about this many words are resolved at once
      memory: 600             # latest spans that a passage sees, and the most older ones
      input_dropout: 0.15     # on the encoder's states
      dropout: 0.2            # on all later layers
      quotations: true        # whether it weighs the turns of a dialogue, by the quotation marks
    train: &resolver_training
      epochs: 10
      learning_rate: 0.001    # of AdamW; it warms up, and then falls to zero
      weight_decay: 0.1
      clip_norm: 1.0
      mention_weight: 0.5     # of the loss on the mention scores
      ranking_weight: 0.15    # of the loss on the rough scores that pick the antecedents
      hide_metadata: 0.2      # how often genre and speakers are hidden; raw text has neither
      seed: 1
  resolver_quick:             # for labelling millions of words on a CPU
    encoder:
      name: distilbert/distilroberta-base
      layers: [3, 5]
      window: 512
    model:
      <<: *resolver_model
      word_size: 320
      span_size: 192
    train:
      <<: *resolver_training
      epochs: 8
