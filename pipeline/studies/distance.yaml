title: Whether EntityNLM's lead in choosing entities comes from our distance feature
about: >-
  Our EntityNLM has a weight for each doubling of the distance to an entity's last mention. The
  authors' code has one weight on the distance itself. That version learns more slowly, so it trains
  until six epochs have brought no gain.
settings:
  runs: [yanglm, entitynlm, setlm]
  seeds: [1, 2, 3]
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
  generation.passages: 1      # The study does not report them.
conditions:
  our_feature: {}
  their_feature: {runs.entitynlm.raw_distance: true, runs.entitynlm.patience: 6}
baseline: our_feature
show: [verdicts]
