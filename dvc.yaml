# `code` writes a digest of all that each module in pipeline/stages imports. A stage depends on its
# own digest, so an edit re-runs only the stages that it can affect.
vars:
  - {pretrained: {}, resolvers: {}, corpora: {}, test_corpora: {}, annotations: {}, tasks: {}}  # optional

stages:
  code:
    cmd: python -m pipeline code
    deps: [pipeline]
    outs: [data/code]

  fetch:
    cmd: python -m pipeline fetch
    deps: [data/code/fetch, "${corpus.source}"]
    outs: [data/source]

  parse:
    cmd: python -m pipeline parse
    deps: [data/code/parse, data/source]
    params: [corpus, mentions]
    outs:
      - data/corpora/.keep
      - data/corpus
      # It persists, since `dvc checkout` could not bring it back after bad input.
      - reports/corpus.json: {cache: false, persist: true}

  label-text:
    foreach: ${annotations}
    do:
      cmd: python -m pipeline label-text ${key}
      deps: [data/code/label-text, "${item.resolver}", "${item.source}"]
      params: ["annotations.${key}"]
      outs: ["data/annotated/${key}.conllu"]

  parse-more:
    foreach: ${corpora}
    do:
      cmd: python -m pipeline parse-more ${key}
      deps: [data/code/parse-more, "${item.source}", data/corpus]
      params: ["corpora.${key}", corpus, mentions, vocab]
      outs: ["data/corpora/${key}"]

  vocab:
    cmd: python -m pipeline vocab
    deps: [data/code/vocab, "${vectors.file}", data/corpora, data/corpus]
    params: [vocab]
    outs: [data/digests, data/resolvers/.keep, data/states/.keep, data/vectors.parquet,
      data/vocabulary.json]

  states:
    foreach: ${pretrained}
    do:
      cmd: python -m pipeline states ${key}
      deps: [data/code/states, data/corpus/documents.parquet, data/corpus/tokens.parquet]
      params: ["pretrained.${key}"]
      outs: ["data/states/${key}"]

  configure:
    desc: Write a file per run, with its settings and with digests of its own code and data
    cmd: python -m pipeline configure
    deps: [pipeline, data/corpora, data/digests/mentions.txt, data/digests/words.txt, data/states,
      data/vectors.parquet, data/vocabulary.json]
    params: [{params.yaml: null}]
    outs: [data/runs]

  side-by-side:
    desc: DVC runs one stage at a time, so this one does the work of the next two on all cores
    cmd: python -m pipeline side-by-side
    deps: [data/code/side-by-side, data/corpus, data/runs]
    params: [evaluate, seeds]
    outs: [data/side-by-side.txt]

  train:
    matrix: {run: "${runs}", seed: "${seeds}"}
    cmd: python -m pipeline train ${item.run} ${item.seed}
    deps: ["data/runs/${item.run}.json"]
    outs: ["data/models/${item.run}-${item.seed}"]

  evaluate:
    matrix: {run: "${runs}", seed: "${seeds}"}
    cmd: python -m pipeline evaluate ${item.run} ${item.seed}
    deps: [data/code/evaluate, data/corpus/documents.parquet, data/corpus/mentions.parquet,
      data/corpus/tokens.parquet, "data/models/${item.run}-${item.seed}"]
    params: [evaluate]
    outs: ["data/scores/${item.run}-${item.seed}"]

  evaluate-on:
    foreach: ${test_corpora}
    do:
      cmd: python -m pipeline evaluate-on ${key}
      deps: [data/code/evaluate-on, "${item.source}", data/corpora, data/corpus, data/models]
      params: [corpus, evaluate, report, runs, seeds, "test_corpora.${key}"]
      outs: ["data/tested/${key}"]
      metrics: ["reports/corpora/${key}.json": {cache: false}]

  run-task:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline run-task ${key}
      deps: [data/code/run-task, data/corpus, data/models, data/resolvers, data/scores,
        data/vocabulary.json]
      params: [corpus, evaluate, mentions, report, runs, seeds, "tasks.${key}"]
      outs: ["data/tasks/${key}.csv"]
      metrics: ["reports/tasks/${key}.json": {cache: false}]

  continuations:
    cmd: python -m pipeline continuations
    deps: [data/code/continuations, data/corpus, data/models]
    params: [evaluate.device, evaluate.threads, generation, runs, seeds]
    outs: [data/continuations.parquet]

  tables:
    cmd: python -m pipeline tables
    deps: [data/code/tables, data/continuations.parquet, data/corpora, data/corpus, data/models,
      data/scores, data/vocabulary.json]
    params: [{params.yaml: null}]
    outs: [data/scorecard.json.gz, reports/fair.json: {cache: false},
      reports/metrics.json: {cache: false}, reports/tables: {cache: false}]
    metrics: [reports/runs: {cache: false}]

  plots:
    cmd: python -m pipeline plots
    deps: [data/code/plots, data/corpus, data/models, data/scores, data/vocabulary.json]
    params: [evaluate.split, report, runs, seeds]
    outs: [reports/curves: {cache: false}, reports/figures: {cache: false}]

  viewer:
    cmd: python -m pipeline viewer
    deps: [data/code/viewer, pipeline/report/templates, data/continuations.parquet, data/corpus,
      data/models, data/scores, data/vocabulary.json]
    params: [evaluate.split, runs, seeds]
    outs: [data/viewer.html]

  page:
    cmd: python -m pipeline page
    deps: [data/code/page, pipeline/report/templates, data/continuations.parquet, data/corpora,
      data/corpus, data/models, data/scores, data/vocabulary.json, reports/figures]
    params: [{params.yaml: null}]
    outs: [reports/README.md: {cache: false}, reports/index.html: {cache: false}]

  encode:
    foreach: ${resolvers}
    do:
      cmd: python -m pipeline encode ${key}
      deps: [data/code/encode, data/corpus/documents.parquet, data/corpus/tokens.parquet]
      params: ["resolvers.${key}.encoder"]
      outs: ["data/features/${key}"]

  train-resolver:
    foreach: ${resolvers}
    do:
      cmd: python -m pipeline train-resolver ${key}
      deps: [data/code/train-resolver, data/corpus, "data/features/${key}"]
      params: ["resolvers.${key}"]
      outs: ["data/resolvers/${key}"]

  resolve:
    foreach: ${resolvers}
    do:
      cmd: python -m pipeline resolve ${key}
      deps: [data/code/resolve, data/corpus, "data/features/${key}", "data/resolvers/${key}"]
      params: [evaluate.split, report]
      outs: ["data/resolved/${key}.csv"]
      metrics: ["reports/resolvers/${key}.json": {cache: false}]

plots:
  - reports/curves/runs.csv:
      template: bar_horizontal
      title: The runs in the fair test
      x: marginal
      y: run
      x_label: perplexity (marginal)
  - reports/curves/perplexity:
      x: epoch
      y: [train_ppl, dev_ppl]
      y_label: perplexity (gold)
  - reports/curves/decisions:
      x: epoch
      y: [dev_precision, dev_recall, dev_f1, dev_choice_accuracy, dev_choice_first]
      y_label: score on dev
