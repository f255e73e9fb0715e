title: Each option against its base model
settings:
  # The entity models are as the paper's text describes them.
  runs.yanglm.stored_state: after
  runs.setlm.stored_state: after
  runs.entitynlm.choose_at_every_word: false
  runs.entitynlm.raw_distance: false
  runs.entitynlm.mention_weight: 1.0
  runs.entitynlm.missed_weight: null
  report.mentions_counted_at: tokens
  seeds: [1, 2, 3]
  train.threads: 1
  evaluate.threads: 1
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
conditions:
  base: {runs: [rnn_small, yanglm, entitynlm, setlm]}

  no_length: {runs: [entitynlm], runs.entitynlm.predict_length: false}
  no_distance: {runs: [entitynlm], runs.entitynlm.distance_buckets: null}
  no_gate: {runs: [entitynlm], runs.entitynlm.gated_update: false}
  no_entity_outside: {runs: [entitynlm], runs.entitynlm.entity_outside_mentions: false}
  class_softmax: {runs: [entitynlm], model.word_classes: 60}  # about the vocabulary's square root

  distance: {runs: [yanglm, setlm], model.distance_buckets: 12}
  weighted_loss: {runs: [yanglm], train.yes_weight: 2.0}
  one_word: {runs: [yanglm], mentions.one_word: true}
  warm_start: {runs: [yanglm], train.warm_start_epochs: 12}

  # These are not about entities, so the plain LSTM gets them too.
  tied: {runs: [rnn_small, yanglm], model.tie_embeddings: true}
  input_dropout: {runs: [rnn_small, yanglm], model.input_dropout: 0.2}
  weight_decay: {runs: [rnn_small, yanglm], train.weight_decay: 0.1}
  two_layers: {runs: [rnn_small, yanglm], model.layers: 2}
baseline: base
show: [against_plain]
