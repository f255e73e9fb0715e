title: The paper's models, by the authors' code and by the text, on mixed and on narrative text
about: >-
  The published figures came from code that differs from the paper's text. Models that are marked
  as by the text follow the text, and the others follow the code.
settings:
  runs: [rnn_small, rnn_large, yanglm, entitynlm, setlm, yanglm_text, entitynlm_text, setlm_text]
  seeds: [1, 2, 3]
  evaluate.filter_seeds: [1]
  evaluate.fewer_particles: [16]
  generation.passages: 1      # the study does not report them
conditions:
  ontogum: {corpus.source: pipeline/sources/ontogum.yaml}
  litbank: {corpus.source: pipeline/sources/litbank.yaml}
show: [against_plain]
