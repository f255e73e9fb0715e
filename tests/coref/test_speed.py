"""What makes `annotate` fast: int8, the workers, batches of documents, and its progress bar."""

import io
import threading
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
import transformers
from tqdm import tqdm

import pipeline
from pipeline.backbones._fast_layers import FrozenLinear
from pipeline.backbones._int8_layers import Int8Linear, has_fast_int8
from pipeline.base.errors import UserError
from pipeline.coref import annotator as annotator_module
from pipeline.coref import roberta, workers
from pipeline.coref.annotator import Annotator
from pipeline.coref.encoder import Encoder
from pipeline.text.raw import plain_text
from tests.helpers import ROOT, cli
from tests.tiny_networks import SIZE, make_tokenizer

RELEASE = ROOT / "tests/released/1553170"
RESOLVER = "resolvers/resolver"
needs_int8 = pytest.mark.skipif(not has_fast_int8(), reason="this processor has no fast int8")


@pytest.fixture
def annotator(monkeypatch, tmp_path):
    """Return a tiny stored resolver with an empty cache, for which fifty words are a long text."""
    monkeypatch.chdir(RELEASE)
    monkeypatch.setenv("ENTITYLM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(annotator_module, "_FEWEST_WORDS_FOR_INT8", 50)
    monkeypatch.setattr(annotator_module, "_FEWEST_WORDS_FOR_WORKERS", 50)
    return pipeline.load_resolver(RESOLVER, "cpu")


@pytest.fixture
def story():
    """Return a text of several windows."""
    return " ".join([(RELEASE / "story.txt").read_text()] * 3)


def document_of(text, annotator):
    """Return the text as a document in the resolver's words."""
    return plain_text("", text, annotator, tokenized=False).document


@needs_int8
@pytest.mark.parametrize("width", [64, 33])
def test_an_int8_layer_is_close_in_spite_of_outlying_channels(width):
    torch.manual_seed(0)
    weight, inputs = torch.randn(24, width), torch.randn(1, 80, width)
    weight[0], weight[1], weight[:, 5] = 0, 1, 0  # Row 1 is the worst case for sums in 16 bits.
    inputs[..., 3] += 300
    inputs[0, 40] = inputs[0, :40].mean(0)  # All that is left of this token is zeros.
    layer = FrozenLinear(weight, torch.randn(24), torch.float32)
    error = Int8Linear(layer, inputs[0, :40])(inputs) - layer(inputs)
    assert error.abs().max() < 0.05 * width**0.5


@needs_int8
def test_rounding_an_encoder_leaves_the_original_as_it_was(annotator, story):
    document = document_of(story, annotator)
    exact = annotator.encoder.features(document)
    rounded = annotator.encoder.rounded_to_int8().features(document)
    assert 0 < (rounded - exact).abs().max() < 0.05
    assert torch.equal(annotator.encoder.features(document), exact)


@needs_int8
def test_auto_takes_int8_only_for_a_long_text_and_a_resolver_that_ships(annotator, story):
    builtin = Annotator(Path("builtin"), torch.device("cpu"), is_lazy=True)
    long, short = document_of(story, annotator), document_of("Ann left.", annotator)
    assert builtin.precision_for(long, "auto") == "int8"
    assert builtin.precision_for(long, "float32") == "float32"
    assert builtin.precision_for(short, "auto") == "float32"
    assert annotator.precision_for(long, "auto") == "float32"
    assert annotator.precision_for(short, "int8") == "int8"


def test_a_processor_without_int8_reads_in_float32(annotator, story, monkeypatch):
    monkeypatch.setattr(annotator_module, "has_fast_int8", lambda: False)
    builtin = Annotator(Path("builtin"), torch.device("cpu"), is_lazy=True)
    assert builtin.precision_for(document_of(story, annotator), "auto") == "float32"
    with pytest.raises(UserError, match="only on a CPU that has AVX2"):
        pipeline.annotate(annotator, story, precision="int8")
    with pytest.raises(UserError, match="precision"):
        pipeline.annotate(annotator, story, precision="int4")


@needs_int8
def test_each_precision_has_its_own_cached_offers_and_provenance(annotator, story, tmp_path):
    exact = pipeline.annotate(annotator, story)
    rounded = pipeline.annotate(annotator, story, precision="int8")
    assert "precision" not in exact.attrs["provenance"]["options"]
    assert rounded.attrs["provenance"]["options"]["precision"] == "int8"
    assert pipeline.replace_pronouns(story, rounded)

    (source := tmp_path / "story.txt").write_text(story)
    for precision, rows in (("float32", exact), ("int8", rounded)):
        out = tmp_path / f"{precision}.csv"
        cli(RELEASE, "annotate", RESOLVER, source, "--precision", precision, "--out", out)
        assert pd.read_csv(out)["confidence"].tolist() == rows["confidence"].tolist()
    assert len(list((tmp_path / "cache/annotations").iterdir())) == 2


@pytest.mark.parametrize("precision", ["float32", pytest.param("int8", marks=needs_int8)])
def test_offers_depend_neither_on_the_workers_nor_on_other_documents(
    annotator, story, monkeypatch, precision
):
    texts = [story, f"Then {story}", story, f"{story} So it ended."]
    documents = [document_of(text, annotator) for text in texts]
    threads = torch.get_num_threads()
    monkeypatch.setattr(annotator_module, "worker_count", lambda: 1)
    alone = [next(annotator.offers_of_each([text], None, precision)) for text in documents]
    monkeypatch.setattr(annotator_module, "worker_count", lambda: 3)
    assert list(annotator.offers_of_each(documents, None, precision)) == alone
    assert torch.get_num_threads() == threads


def test_a_failing_worker_ends_the_reading_and_leaves_no_thread(annotator, story, monkeypatch):
    def fail(self, window):
        raise MemoryError

    monkeypatch.setattr(annotator_module, "worker_count", lambda: 2)
    monkeypatch.setattr(Encoder, "read", fail)
    with pytest.raises(MemoryError):
        annotator.offers(document_of(story, annotator))
    assert not [thread for thread in threading.enumerate() if "ThreadPool" in thread.name]


def test_our_roberta_gives_the_states_of_transformers(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    cpu = torch.device("cpu")
    assert roberta.cached_roberta(roberta.NAME, 2, cpu) is None

    shape = {"hidden_size": 128, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = transformers.RobertaConfig(
        vocab_size=SIZE, intermediate_size=24, layer_norm_eps=1e-5, initializer_range=0.2, **shape
    )
    theirs = transformers.RobertaForMaskedLM(config).eval()
    folder = tmp_path / "models--FacebookAI--roberta-base/snapshots" / roberta.COMMIT
    theirs.save_pretrained(folder)
    make_tokenizer("gpt2").save_pretrained(folder)
    ours, _ = roberta.cached_roberta(roberta.NAME, 2, cpu)
    ids = torch.arange(2, 42)[None]
    wanted = list(theirs(ids, output_hidden_states=True).hidden_states)
    torch.testing.assert_close(ours(ids).hidden_states, wanted, atol=1e-4, rtol=1e-4)

    assert roberta.cached_roberta("FacebookAI/roberta-base", 2, cpu) is None
    (folder / "tokenizer.json").write_text("cut")
    assert roberta.cached_roberta(roberta.NAME, 2, cpu) is None


def test_workers_run_only_a_few_tasks_ahead():
    begun = []
    results = workers.results_in_order((partial(begun.append, n) for n in range(100)), 2)
    next(results)
    results.close()
    assert len(begun) <= 6


@pytest.mark.parametrize(("megabytes", "wanted"), [(10, 1), (800, 3), (10**6, 8)])
def test_workers_fit_the_free_memory(monkeypatch, tmp_path, megabytes, wanted):
    memory = SimpleNamespace(available=megabytes * 10**6)
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory)
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    monkeypatch.setattr("pipeline.base.memory._CONTAINER_LIMIT", tmp_path / "none")
    assert workers.worker_count() == wanted


def test_progress_leaves_out_loading_and_cached_texts(annotator, story, tmp_path):
    cached, new = document_of(story, annotator), document_of(f"Then {story}", annotator)
    annotator.offers(cached, tmp_path)
    total = annotator.words_to_read([cached, new, new], tmp_path, "float32")
    bar = tqdm(total=total, file=io.StringIO())
    bar.start_t = bar.last_print_t = time.time() - 3600  # as if loading had taken an hour
    list(annotator.offers_of_each([cached, new, new], tmp_path, bar=bar))
    assert bar.n == bar.total == len(new.words)
    assert bar.format_dict["elapsed"] < 3600
