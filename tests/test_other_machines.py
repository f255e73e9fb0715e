"""What would go wrong on a GPU, on Windows, or beside a hub that offers code."""

import http.server
import json
import subprocess
import sys
import threading
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers

import pipeline
from pipeline.base.git import refuse_if_git_would_take
from pipeline.inference.runtime import choose_device
from tests.helpers import (
    ALL_RUNS,
    MODELS,
    ROOT,
    cli,
    environment,
    run_all_stages,
    shell,
    tiny_project,
)
from tests.pretended_device import DeviceError, pretended
from tests.tiny_networks import SIZE, make_tokenizer, resolver_entry, save_causal, save_encoder

RELEASE = ROOT / "tests/released/1553170"
devices = pytest.mark.parametrize("kind", ["cuda", "mps"])


@pytest.fixture(autouse=True)
def _default_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)


@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there + torch.ones(2),
        lambda there: there.numpy(),
        lambda there: there.double(),
        lambda there: torch.ones(2)[there.long()],
    ],
)
def test_the_pretended_device_refuses_what_a_real_one_does(fault):
    with pretended("mps"), pytest.raises(DeviceError):
        fault(torch.ones(2).to("mps"))


def uses_of(model):
    story = Path("story.txt").read_text()[:200]
    results = [pipeline.score(model, story, particles=4, repeats=1, top=2)["surprisal"]]
    if model.predicts_referents:
        results.append(pipeline.score_mentions(model, Path("story.jsonl"))["probability"])
    assert len(pipeline.generate(model, story, samples=2, length=3)) == 2
    return pd.concat(results).tolist()


@devices
@pytest.mark.parametrize(
    "name", [path.name for path in sorted(RELEASE.glob("models/*")) if "oracle" not in path.name]
)
def test_our_models_give_the_cpus_results(monkeypatch, kind, name):
    monkeypatch.chdir(RELEASE)
    monkeypatch.setenv("ENTITYLM_KERNELS", "torch")
    expected = uses_of(pipeline.load_model(f"models/{name}", "cpu"))
    with pretended(kind) as device:
        assert uses_of(pipeline.load_model(f"models/{name}", kind)) == pytest.approx(expected, 1e-3)
    assert bool(device.calls) == (kind == "cuda")


@devices
def test_a_hub_model_and_a_resolver_run_on_the_device(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(RELEASE)
    name, story = f"hf:{save_causal('smollm2', tmp_path)}", Path("story.txt")
    expected = uses_of(pipeline.load_model(name, "cpu"))
    mentions = pipeline.annotate(pipeline.load_resolver("resolvers/resolver", "cpu"), story)
    with pretended(kind) as device:
        assert uses_of(pipeline.load_model(name, kind)) == pytest.approx(expected, 1e-3)
        calls = device.calls
        found = pipeline.annotate(pipeline.load_resolver("resolvers/resolver", kind), story)
    assert 0 < calls < device.calls
    pd.testing.assert_frame_equal(found, mentions, atol=2e-3)


@pytest.mark.slow
@devices
def test_every_model_and_a_resolver_train_and_are_scored(tmp_path, kind):
    runs = {name: ALL_RUNS[name] | {"hidden": 16} for name in MODELS}
    resolver = resolver_entry(save_encoder(tmp_path / "encoder"), epochs=1)
    changes = {"train.device": kind, "evaluate.device": kind, "train.epochs": 1}
    project = tiny_project(
        tmp_path / "project", changes | {"runs": runs, "resolvers": {"r": resolver}}
    )
    with pretended(kind) as device:
        run_all_stages(project, last=["continuations", "tables"])
        for stage in ("encode", "train-resolver", "resolve"):
            cli(project, stage, "r")
    assert device.calls
    assert set(json.loads((project / "reports/metrics.json").read_text())) == set(runs)


def test_cudnn_multiplies_in_full_precision():
    with pretended("cuda"):
        choose_device("cuda", "device")
    assert not torch.backends.cudnn.allow_tf32


def test_the_corpus_guard_holds_under_a_windows_code_page(tmp_path, monkeypatch):
    (project := tmp_path / "Jos\u00e9").mkdir()
    shell(project, "git", "init")
    (project / "licensed.conll").write_text("text")
    monkeypatch.setattr(subprocess, "_text_encoding", lambda: "cp1252")
    with chdir(project), pytest.raises(pipeline.UserError, match="git does not ignore it"):
        refuse_if_git_would_take(Path("licensed.conll"), "corpus.source")


def test_redirected_output_holds_any_letter(tmp_path):
    document = {"sentences": [["\u0141ukasz", "left"]], "clusters": [[[0, 0], [1, 1]]]}
    (tmp_path / "a.jsonl").write_text(json.dumps(document))
    command = [sys.executable, "-m", "pipeline", "inspect", tmp_path / "a.jsonl"]
    printed = subprocess.check_output(command, cwd=ROOT, env=environment(PYTHONIOENCODING="cp1252"))
    assert "\u0141ukasz" in printed.decode()


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["score", "hf:any", "a.txt"], "a smaller model, a lower --context or"),
        (["next", "hf:any", "Go"], "a smaller model or"),
        (["score", "folder", "a.txt"], "--particles"),
    ],
)
def test_the_advice_on_memory_fits_the_model(tmp_path, monkeypatch, command, advice):
    def exhausted(_):
        raise RuntimeError("CUDA out of memory.")

    monkeypatch.setattr("pipeline.api.models.named_device", exhausted)
    said = cli(tmp_path, *command, fails=True).stderr
    assert advice in said
    assert "model.hidden" not in said


@pytest.mark.slow
def test_loading_a_folder_asks_the_hub_for_no_kernel(tmp_path):
    requests = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_POST = do_GET  # noqa: N815

    shape = {"hidden_size": 16, "num_layers": 2, "num_heads": 2, "vocab_size": SIZE}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kernels.get_kernel", None)  # this process makes the model, and asks nobody
        config = transformers.GPTNeoConfig(attention_types=[[["global", "local"], 1]], **shape)
        transformers.GPTNeoForCausalLM(config).save_pretrained(tmp_path / "neo")
    make_tokenizer("gpt2").save_pretrained(tmp_path / "neo")
    (tmp_path / "a.txt").write_text("The ferry left.")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        hub |= {"HF_HOME": str(tmp_path / "home"), "NO_PROXY": "127.0.0.1"}
        command = "score", f"hf:{tmp_path / 'neo'}", tmp_path / "a.txt"
        shell(ROOT, "python", "-m", "pipeline", *command, **hub)
        ours = list(requests)
        # The stand-in does see a download, so the silence above means something.
        shell(ROOT, "python", "-m", "pipeline", "score", "hf:a/b", command[2], fails=True, **hub)
        server.shutdown()
    assert ours == []
    assert requests
