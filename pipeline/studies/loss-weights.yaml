# The authors' code weights SetLM's decision loss by 2, and EntityNLM's yes/no loss by 5, or by 30
# on a mention that it missed. YangLM is here unchanged, for the claim about F1.
title: The paper's entity models with the loss weights of the authors' code
settings:
  # The entity models are as the paper's text describes them.
  runs.yanglm.stored_state: after
  runs.setlm.stored_state: after
  runs.entitynlm.choose_at_every_word: false
  runs.entitynlm.mention_weight: 1.0
  runs.entitynlm.missed_weight: null
  report.mentions_counted_at: tokens
  runs: [yanglm, entitynlm, setlm]
  seeds: [1, 2, 3]
  train.threads: 1
  evaluate.threads: 1
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
conditions:
  weighted:
    runs.entitynlm.mention_weight: 5.0
    runs.entitynlm.missed_weight: 6.0
    runs.setlm.mention_weight: 2.0
    runs.setlm.choice_weight: 2.0
show: [verdicts]
