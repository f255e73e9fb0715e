title: The four architectures at five sizes
settings:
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
