# Runs that `python -m pipeline add RUN` copies into params.yaml, and that a study can name.
# docs/models.md says how their settings were chosen.

# The paper's entity models as its text describes them. params.yaml has those of the authors' code.
yanglm_text: {kind: yanglm, hidden: 64, epochs: 20, stored_state: after}

entitynlm_text:
  kind: entitynlm
  hidden: 128
  epochs: 22
  new_entity_noise: 0.01
  entity_weight_std: 0.5
  distance_buckets: 12
  predict_length: true
  gated_update: true
  entity_outside_mentions: true
  choose_at_every_word: false

setlm_text: {kind: setlm, hidden: 48, epochs: 16, stored_state: after}

ngram: {kind: ngram, order: 5}

rnn_tuned: &tuned
  kind: rnn
  hidden: 128
  epochs: 12
  tie_embeddings: true
  dropout: 0.2
  input_dropout: 0.2
  learning_rate: 0.01
  weight_decay: 0.15
  average_updates: 500

rnn_cache:
  <<: *tuned
  kind: rnn_cache
  span: 1024            # earlier tokens that can be copied

pointer: &pointer
  <<: *tuned
  kind: pointer
  dropout: 0.1
  input_dropout: 0.25
  learning_rate: 0.012
  average_updates: 700
  span: 1024
  training_span: 320    # the span in training, where the full one would be most of the cost

entity_pointer:
  <<: *pointer
  kind: entity_pointer
  mention_weight: 0.3
  choice_weight: 0.3

# These runs have an open vocabulary. All share the first one's settings, and none was tuned.

rnn_pieces: &pieces
  <<: *tuned
  pieces: 2000
  hidden: 64
  epochs: 8
  dropout: 0.1
  input_dropout: 0.1
  average_updates: 300

setlm_pieces:
  <<: *pieces
  kind: setlm

transformer_pieces:
  <<: *pieces
  backbone: transformer
  layers: 2
  heads: 4
  attention_span: 64
  feed_forward_factor: 2

pointer_pieces: &pointer_pieces
  <<: *pieces
  kind: pointer
  span: 1024
  training_span: 320

entity_pointer_pieces:
  <<: *pointer_pieces
  kind: entity_pointer
  mention_weight: 0.3
  choice_weight: 0.3

long_pointer: &long_pointer
  <<: *pieces
  kind: long_pointer
  span: 256             # only copying is limited to this; their counts cover the whole document
  training_span: 256

long_entity_pointer:
  <<: *long_pointer
  kind: long_entity_pointer
  mention_weight: 0.3
  choice_weight: 0.3

# These runs are heads: small models that read the states of a frozen GPT-2.

gpt2: &gpt2
  kind: rnn
  backbone: pretrained
  network: gpt2         # an entry of `pretrained`, which `add` brings along
  shift_output: false   # true: the head may add to the state that the network's softmax reads
  lora_rank: null       # a number fine-tunes the network, which takes a GPU
  hidden: 128
  epochs: 2
  dropout: 0.1
  input_dropout: 0.2
  learning_rate: 0.0005
  weight_decay: 0.1
  average_updates: 400
  batch_size: 1
  window: 256

gpt2_pointer: &gpt2_pointer
  <<: *gpt2
  kind: pointer
  span: 2048
  training_span: 2048

gpt2_entity_pointer:
  <<: *gpt2_pointer
  kind: entity_pointer
  mention_weight: 0.3
  choice_weight: 0.3

gpt2_oracle:
  <<: *gpt2_pointer
  kind: oracle_pointer

gpt2_adapted: &gpt2_adapted   # the baseline of the next three: the same head without entities
  <<: *gpt2
  shift_output: true
  epochs: 1

gpt2_yanglm:
  <<: *gpt2_adapted
  kind: yanglm

gpt2_entitynlm:
  <<: *gpt2_adapted
  kind: entitynlm
  new_entity_noise: 0.01
  entity_weight_std: 0.5
  distance_buckets: 12
  predict_length: true
  gated_update: true
  entity_outside_mentions: true

gpt2_setlm:
  <<: *gpt2_adapted
  kind: setlm
