name: OntoGUM
credit: >-
  Zhu, Pradhan and Zeldes (2021), from GUM V11.1.0. Annotations under CC BY 4.0, by the people
  named in GUM's LICENSE.txt; texts under their own Creative Commons licences, some non-commercial.
repositories:
  - folder: ontogum  # its name in a mirror
    origin: https://github.com/amir-zeldes/gum
    commit: 72ce5ac14978a324c2fd18d49484e65292cbe316
    root: .
    include: [splits.md, coref/ontogum/conllu/GUM_*.conllu]
    exclude: [coref/ontogum/conllu/GUM_reddit_*]  # their words are masked
digest: 26c5a30e99375ea2fdafdc84232f29b66faad3820a31f49c4ca9abdf8330aa10
splits:  # lists of document names: a file, or file#heading
  train: ontogum/splits.md#train
  dev: ontogum/splits.md#dev
  test: ontogum/splits.md#test
