title: Whether EntityNLM's lead in choosing entities depends on its distance feature
about: >-
  The authors' EntityNLM has one weight on the distance to an entity's last mention, and so does our
  default run. Our own feature has a weight for each doubling of that distance. Their feature learns
  more slowly, so here it trains until six epochs have brought no gain.
settings:
  runs: [yanglm, entitynlm, setlm]
  seeds: [1, 2, 3]
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
  generation.passages: 1      # The study does not report them.
conditions:
  our_feature: {runs.entitynlm.raw_distance: false}
  their_feature: {runs.entitynlm.patience: 6}
baseline: our_feature
claim: EntityNLM chooses entities best
show: [verdicts]
