title: Whether a weighted loss explains SetLM's precision and recall
about: >-
  The paper says that a weighted loss was tried, to make the models say yes more often, but gives no
  weight. Here SetLM's loss counts up to eight times at the words of mentions. All weights that we
  tried are shown. That the published SetLM was weighted is our inference.
settings:
  runs: [setlm]
  seeds: [1, 2, 3]
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
  generation.passages: 1      # The study does not report them.
conditions:
  weight_1: {}
  weight_2: {runs.setlm.yes_weight: 2.0}
  weight_4: {runs.setlm.yes_weight: 4.0}
  weight_8: {runs.setlm.yes_weight: 8.0}
baseline: weight_1
show: [decisions]
