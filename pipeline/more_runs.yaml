# Runs that `python -m pipeline add RUN` copies into params.yaml, and that a study can name.
# docs/entity-pointer.md says how their settings were chosen.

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
  training_span: 320    # shorter in training, where attention would be most of the cost

entity_pointer:
  <<: *pointer
  kind: entity_pointer
  mention_weight: 0.3
  choice_weight: 0.3

# With an open vocabulary. All share the first one's settings, and none was tuned.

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
