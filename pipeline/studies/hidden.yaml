title: The four architectures at five sizes
settings:
  # The entity models are as the paper's text describes them.
  runs.yanglm.stored_state: after
  runs.setlm.stored_state: after
  runs.entitynlm.choose_at_every_word: false
  runs.entitynlm.raw_distance: false
  runs.entitynlm.mention_weight: 1.0
  runs.entitynlm.missed_weight: null
  report.mentions_counted_at: tokens
  runs: [rnn_small, yanglm, entitynlm, setlm]
  seeds: [1]
  train.epochs: 30              # one cap for all, so that patience ends each run
  train.threads: 1
  evaluate.threads: 1
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
grid:
  model.hidden: [512, 256, 128, 64, 32]  # the slowest first
baseline: hidden-64
show: [against_plain, size]
