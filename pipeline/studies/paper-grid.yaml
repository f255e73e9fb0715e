# The paper also tried GloVe. That needs your file: add `vectors.file` to `settings`, with its
# dimension as the only size. The paper does not give the weight of its weighted loss.
title: The search space of the paper's section 4
settings:
  runs: [rnn_small, yanglm, entitynlm, setlm]
  seeds: [1]
  train.threads: 1
  evaluate.threads: 1
  evaluate.split: dev
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: []
grid:
  model.hidden: [32, 48, 64, 128, 256, 512]
  model.dropout: [0.0, 0.1, 0.2]
  train.learning_rate: [0.01, 0.005, 0.001]
  train.yes_weight: [1.0, 2.0]
show: [best]
