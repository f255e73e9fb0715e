# What `python -m pipeline add` copies into the optional sections of params.yaml.

pretrained:                   # adding a run on one of these networks adds it too; see docs/models.md
  gpt2:
    name: openai-community/gpt2
    context: 1024             # most tokens that it reads at once
    stride: null              # tokens between the starts of its windows; null: half the context
    inner_layers: [8]         # layers whose states are stored besides the last one's

resolvers:                    # see docs/coreference.md
  resolver:
    encoder:
      name: FacebookAI/roberta-base # or a folder; FacebookAI/xlm-roberta-base for other languages (untried)
      layers: [4, 7, 10]      # the encoder's layers whose states are used
      window: 512             # most tokens that it reads at once
    model: &resolver_model
      word_size: 512          # size of a word's vector
      span_size: 256          # size of a span's vector
      pair_size: 150          # inner size of the layers that score a pair of spans
      longest_mention: 30     # most words in a mention
      spans_per_word: 0.25    # candidate spans that are kept per word, beyond the 16 that any text gets
      antecedents: 30         # earlier spans that are weighed closely as each span's antecedent
      passage: 1000           # about this many words are resolved at once
      memory: 600             # a passage sees this many of the latest spans, and at most as many older ones
      input_dropout: 0.15     # dropout rate on the encoder's states
      dropout: 0.2            # dropout rate on all later layers
      quotations: true        # whether it weighs the turns of a dialogue, by the quotation marks
    train: &resolver_training
      epochs: 10
      learning_rate: 0.001    # peak step size of AdamW, which warms up and then falls to zero
      weight_decay: 0.1
      clip_norm: 1.0
      mention_weight: 0.5     # weight of the loss on the mention scores
      ranking_weight: 0.15    # weight of the loss on the rough scores that pick the antecedents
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
