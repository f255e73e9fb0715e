# Every setting of the pipeline. Edit it here, or try one with `dvc exp run -S model.hidden=128`.
#
# A run takes each setting from the first of these places that has it:
#   1. model.hidden and train.epochs, when they are not null;
#   2. its own entry under `runs`, which may hold any key of `model` and `train`;
#   3. the rest of `model` and `train`.

corpus:
  source: pipeline/sources/ontogum.yaml  # a file in pipeline/sources, or your own folder or file
  on_error: fail                # at a broken document: fail, or skip it and list it in the report
  drop_unannotated_files: true  # leave out files without a single mention (never in CoNLL-2012)
  dev_share: 0.1                # share of documents for dev, when the corpus names no splits
  test_share: 0.1               # the same for test
  split_seed: 1                 # seed of that split

mentions:                       # applied in this order
  drop_singletons: true         # drop entities with a single annotated mention
  drop_cross_sentence: true     # drop mentions that cross a sentence boundary
  overlap: outermost            # which of overlapping mentions stays: outermost or innermost
  max_length: 25                # drop longer mentions; also the longest that EntityNLM predicts
  one_word: false               # label only a mention's word that its entity's mentions use most

vocab:
  min_count: 5                  # a word seen less often in training is <unk>
  lowercase: true               # lower-case every word
  fold_numbers: true            # every number is <num>

vectors:                        # pretrained word vectors, in GloVe's or word2vec's text format
  file: pipeline/sources/no-vectors.txt  # this file means none: DVC cannot depend on null

model:
  hidden: null                  # LSTM and embedding size of all runs; null: each run's own
  layers: 1                     # of the LSTM
  dropout: 0.2                  # on the output of each LSTM layer
  input_dropout: 0.0            # on the word embeddings
  embedding_range: 0.1          # word embeddings start uniform between minus and plus this
  tie_embeddings: false         # the word softmax shares its weights with the embeddings
  word_classes: null            # predict one of this many classes, then a word in it; null: no classes
  distance_buckets: null        # log2 buckets of the distance feature in entity choice; null: none

train:
  epochs: null                  # most epochs of all runs; null: each run's own
  patience: 3                   # stop after this many epochs without a better dev perplexity
  learning_rate: 0.005          # of Adam
  weight_decay: 0.0             # decoupled, as in AdamW
  average_updates: null         # score and keep the weights' moving average over this many updates
  clip_norm: 0.5                # largest gradient norm
  batch_size: 8                 # documents read side by side
  window: 64                    # tokens of each document per update
  mention_weight: 1.0           # loss weight of the yes/no decision
  yes_weight: 1.0               # further weight where the answer is yes; above 1, more mentions
  choice_weight: 1.0            # loss weight of the choice of entity
  length_weight: 1.0            # loss weight of the mention length
  warm_start_epochs: 0          # an entity model starts from a plain LSTM trained up to this long
  word_vectors: trained         # if vectors.file has any, they are trained, frozen or unused
  device: auto                  # cpu, cuda, or auto for CUDA where there is one
  threads: null                 # CPU threads; null: PyTorch's choice
  processes: 1                  # data-parallel processes on this machine, which share each batch

seeds: [1]                      # every run is trained once per seed

runs:                           # `kind` names a file in pipeline/models
  rnn_small: {kind: rnn, hidden: 64, epochs: 12}
  rnn_large: {kind: rnn, hidden: 512, epochs: 3}
  yanglm: {kind: yanglm, hidden: 64, epochs: 20}
  entitynlm:
    kind: entitynlm
    hidden: 128
    epochs: 22
    new_entity_noise: 0.01      # sigma of the noise on a new entity's vector, in training
    entity_weight_std: 0.5      # initial scale of the entity's weights in the word layer
    distance_buckets: 12
    predict_length: true        # false: no length variable, so it decides anew at each token
    gated_update: true          # false: an entity's vector is its latest state, normalised
    entity_outside_mentions: true  # false: words outside mentions see no entity
  setlm: {kind: setlm, hidden: 48, epochs: 16}

evaluate:
  split: test                   # the split that is scored and reported; use dev for tuning
  particles: 64                 # of the filter behind the marginal perplexity
  resample_below: 0.5           # resample when the effective share of particles falls below this
  filter_seeds: [1, 2, 3]       # the first gives the reported figure; the rest show its spread
  fewer_particles: [1, 4, 16]   # also tried, with the first seed, to show convergence
  device: auto                  # cpu, cuda, or auto for CUDA where there is one
  threads: null                 # CPU threads; null: PyTorch's choice

generation:                     # the thesis's task of continuing a passage, on the dev split
  passages: 50                  # each is cut just before a mention
  min_words: 100                # of a passage
  max_words: 150                # of a passage
  length: 30                    # words to generate
  temperature: 1.0              # of words and decisions; 0 takes the likeliest
  seed: 1                       # of the cuts and the samples

report:
  resamples: 2000               # bootstrap samples of documents
  confidence: 0.95              # of every interval
  seed: 1                       # of the bootstrap
  calibration_bins: 10          # equal-width bins of the calibration curve
