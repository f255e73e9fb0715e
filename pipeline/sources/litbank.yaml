name: LitBank
credit: Bamman, Lewke and Mansoor (2020), under CC BY 4.0, with the authors' fold 0.
repositories:
  - folder: litbank  # its name in a mirror
    origin: https://github.com/dbamman/litbank
    commit: 3e50db0ffc033d7ccbb94f4d88f6b99210328ed8
    root: .
    include: [coref/conll/*.conll]
    exclude: []
  - folder: litbank-split
    origin: https://github.com/dbamman/lrec2020-coref
    commit: e30de53743d36d1ea2c9e7292c69477fa332713c
    root: data/litbank_tenfold_splits/0
    include: [train.ids, dev.ids, test.ids]
    exclude: []
digest: a4c32eb2056ff34aa844cc14f2de4981fd4bf30ab2b4cfb9c09ea71da34c786a
splits:  # lists of document names: a file, or file#heading
  train: litbank-split/train.ids
  dev: litbank-split/dev.ids
  test: litbank-split/test.ids
