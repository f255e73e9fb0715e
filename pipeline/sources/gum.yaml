# The documents of OntoGUM in GUM's own scheme, which marks singletons.
name: GUM
credit: >-
  Zeldes (2017), GUM V11.1.0. Annotations under CC BY 4.0, by the people named in GUM's
  LICENSE.txt; texts under their own Creative Commons licences, some non-commercial.
repositories:
  - folder: gum  # its name in a mirror
    origin: https://github.com/amir-zeldes/gum
    commit: 72ce5ac14978a324c2fd18d49484e65292cbe316
    root: .
    include: [splits.md, dep/GUM_*.conllu]
    exclude: [dep/GUM_reddit_*]  # their words are masked
digest: 223598814899c063a93e75a45e9503da693e669f95aa74decd1af71f043a8022
splits:  # lists of document names: a file, or file#heading
  train: gum/splits.md#train
  dev: gum/splits.md#dev
  test: gum/splits.md#test
