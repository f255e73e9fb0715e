title: Whether the entity models gain from size
about: >-
  Each entity model is trained at the paper's size and with 256 units, as the authors' code has it.
  This tests the one claim of the paper that the default run has no models for.
settings:
  runs: [yanglm, entitynlm, setlm, yanglm_256, entitynlm_256, setlm_256]
  runs.yanglm_256: {kind: yanglm, hidden: 256, epochs: 20, stored_state: before}
  runs.setlm_256: {kind: setlm, hidden: 256, epochs: 16, stored_state: before}
  runs.entitynlm_256:
    kind: entitynlm
    hidden: 256
    epochs: 22
    new_entity_noise: 0.01
    entity_weight_std: 0.5
    raw_distance: true
    predict_length: true
    gated_update: true
    entity_outside_mentions: true
    choose_at_every_word: true
    mention_weight: 5.0
    missed_weight: 6.0
  seeds: [1, 2, 3]
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
  generation.passages: 1      # The study does not report them.
conditions:
  ontogum: {}
claim: Entity models do not gain from size
show: [verdicts]
seed_by_seed: true
