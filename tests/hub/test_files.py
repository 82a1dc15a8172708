"""Files in other forms, damaged ones, and downloads from a server of our own."""

import hashlib
import http.server
import json
import sys
import threading
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save_file

from deepkit import hub
from tests.helpers import assert_close
from tests.hub import tiny

X = tiny.sample(tiny.bert)
KEY = "bert.encoder.layer.1.output.dense.weight"


def shard(folder, weights):
    places = {name: f"model-{n % 2}.safetensors" for n, name in enumerate(weights)}
    for file in set(places.values()):
        save_file({name: x for name, x in weights.items() if places[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    (folder / "model.safetensors").unlink()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_shards_of_any_float(dtype, tmp_path):
    weights = tiny.write(tmp_path, tiny.bert)
    weights.update({name: x.astype(dtype) for name, x in weights.items()})
    shard(tmp_path, weights)
    outputs = hub.load(tmp_path)(X)
    assert outputs.dtype == "float32"
    assert_close(outputs, tiny.bert(weights, X), 1e-4)
    (tmp_path / "model-1.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match="lacks its shard model-1"):
        hub.load(tmp_path)


def test_text_files_from_windows(tmp_path):
    tiny.write(tmp_path, tiny.bert)
    (tmp_path / "vocab.txt").write_bytes("\r\n".join(tiny.WORDS).encode("utf-8-sig"))
    (tmp_path / "added_tokens.json").write_text('{"dogs": 11}', "utf-8-sig")
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}', "utf-16")
    assert hub.load(tmp_path).tokenizer.encode("[PAD] The cat dogs.") == [2, 0, 1, 6, 11, 10, 3]


def test_merges_with_blank_lines_or_cut_off(tmp_path):
    tiny.write(tmp_path, tiny.gpt2)
    (tmp_path / "merges.txt").write_text("a b\n  \n\nĠ c \n", "utf-8")
    assert hub.load(tmp_path).tokenizer.encode("ab c") == [8, 9]
    for text in ("", "a b\n", "a b\nĠ"):
        (tmp_path / "merges.txt").write_text(text, "utf-8")
        with pytest.raises(ValueError, match=r"merges\.txt is damaged or cut off"):
            hub.load(tmp_path)


def test_left_over_tensors_are_reported(tmp_path):
    tiny.write(tmp_path, tiny.bert, num_hidden_layers=1)
    with pytest.warns(UserWarning, match=r"left out: bert\.encoder\.layer\.1\..* and 8 more"):
        hub.load(tmp_path)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda w: w.pop(KEY), "lack the tensor 'encoder.layer.1.output.dense.weight'"),
        (lambda w: w.update({KEY: w[KEY].T.copy()}), r"shape \(12, 8\), but .* asks for \(8, 12\)"),
        (lambda w: w.update({KEY: w[KEY].astype("int8")}), "of type I8"),
        (lambda w: w.update({KEY: w[KEY] * np.nan}), "holds NaN"),
        (lambda w: w.update({KEY[5:]: w[KEY] + 1}), "twice"),
    ],
)
def test_wrong_tensors(change, complaint, tmp_path):
    change(weights := tiny.write(tmp_path, tiny.bert))
    save_file(dict(weights), tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match=complaint):
        hub.load(tmp_path)


@pytest.mark.parametrize(
    ("file", "change", "complaint"),
    [
        ("model.safetensors", lambda old: old[:-1], "damaged, cut off"),
        ("model.safetensors", lambda old: old[:100], "damaged, cut off"),
        ("model.safetensors", lambda old: b"", "damaged, cut off"),
        ("model.safetensors", lambda old: b"version https://git-lfs", "git lfs pull"),
        ("model.safetensors", None, "pickles, which can run code"),
        ("config.json", None, "has no config.json"),
        ("config.json", lambda old: old[:-9], "isn't valid JSON"),
        ("config.json", lambda old: b"[" * 10**5, "isn't valid JSON"),
        ("config.json", lambda old: b"[]", "in braces"),
        ("tokenizer.json", lambda old: b"{}", "tokenizer's files .* are damaged"),
        ("vocab.txt", lambda old: old[:8], r"lacks the token \[CLS\]"),
        ("vocab.txt", lambda old: old + b"\xff", "isn't UTF-8"),
        ("vocab.txt", lambda old: old + b"The", "has capitals"),
        ("tokenizer_config.json", lambda old: b'{"tokenizer_class": "X"}', "`tokenizer_class`"),
    ],
)
def test_damaged_files(file, change, complaint, tmp_path):
    tiny.write(tmp_path, tiny.bert)
    (path := tmp_path / file).touch()
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises((ValueError, FileNotFoundError), match=complaint):
        hub.load(tmp_path)


def test_an_index_names_only_safetensors_beside_it(tmp_path):
    shard(tmp_path, tiny.write(tmp_path, tiny.bert))
    for name in ("../model-0.safetensors", "pytorch_model.bin"):
        index = json.dumps({"weight_map": {KEY: name}})
        (tmp_path / "model.safetensors.index.json").write_text(index)
        with pytest.raises(ValueError, match="no safetensors file"):
            hub.load(tmp_path)


@pytest.mark.parametrize(
    ("family", "changes", "complaint"),
    [
        (tiny.bert, {"model_type": "t5"}, "'t5'.*bert, dinov2, distilbert, gpt2.*resnet18"),
        (tiny.bert, {"architectures": ["BertForMultipleChoice"]}, "Choice.*'BertForMaskedLM'"),
        (tiny.bert, {"position_embedding_type": "relative_key"}, "`position_embedding_type`"),
        (tiny.bert, {"is_decoder": True}, "`is_decoder`"),
        (tiny.bert, {"hidden_act": "mish"}, "`hidden_act` = 'mish'"),
        (tiny.bert, {"auto_map": {"AutoModel": "mine.Model"}}, "never runs"),
        (tiny.bert, {"pruned_heads": {"0": [1]}}, "`pruned_heads`"),
        (tiny.bert, {"quantization_config": {"bits": 4}}, "`quantization_config`"),
        (tiny.bert, {"num_attention_heads": 3}, "must divide"),
        (tiny.gpt2, {"scale_attn_weights": False}, "`scale_attn_weights`"),
        (tiny.gpt2, {"scale_attn_by_inverse_layer_idx": True}, "`scale_attn_by_inverse_layer_idx`"),
        (tiny.gpt2, {"tie_word_embeddings": False}, "lack the tensor 'lm_head.weight'"),
        (tiny.resnet, {"hidden_act": "gelu"}, "`hidden_act`"),
        (tiny.timm, {"model_args": {"output_stride": 8}}, "`output_stride` = 8"),
        (tiny.timm, {"model_args": {"drop_path_rate": 0.1}}, "`drop_path_rate`"),
    ],
)
def test_options_that_are_not_built_are_refused_by_name(family, changes, complaint, tmp_path):
    tiny.write(tmp_path, family, **changes)
    with pytest.raises(ValueError, match=complaint):
        hub.load(tmp_path)


@pytest.mark.parametrize("family", [tiny.resnet, tiny.vit, tiny.gpt2], ids=lambda f: f.__name__)
def test_absurd_values_are_refused_before_much_is_allocated(family, tmp_path):
    tiny.write(tmp_path, family)
    hub.load(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    tracemalloc.start()
    try:
        for key in config.keys() - {"id2label", "eos_token_id", "max_position_embeddings"}:
            for value in (2**40, [2**40] * 2, -1, "8", {"a": []}, float("nan")):
                (tmp_path / "config.json").write_text(json.dumps(config | {key: value}))
                with pytest.raises(ValueError, match=r"config\.json"):
                    hub.load(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_wrong_arguments(tmp_path, monkeypatch):
    tiny.write(tmp_path, tiny.gpt2)
    for given, options, complaint in [
        (tmp_path / "none", {}, "no folder"),
        (tmp_path / "config.json", {}, "Give the folder"),
        (tmp_path, {"revision": "main"}, "no `revision`"),
        (tmp_path, {"labels": 2}, "must list"),
        (tmp_path, {"labels": ["a"]}, "takes no `labels`"),
    ]:
        with pytest.raises((ValueError, FileNotFoundError), match=complaint):
            hub.load(given, **options)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(ImportError, match=r"needs tokenizers.*pip install '\.\[hub\]'"):
        hub.load(tmp_path)


class Repository(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        name, _, rest = self.path[1:].partition("/resolve/")
        path = self.server.folder / rest.partition("/")[2]
        self.server.requests.append((self.command, path.name))
        is_there = name == "tiny/bert" and path.is_file()
        content = path.read_bytes() if is_there else b""
        self.send_response(200 if is_there else 404)
        if not self.server.is_mirror:
            self.send_header("X-Error-Code", "EntryNotFound" if "bert" in name else "RepoNotFound")
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        is_cut = self.command == "GET" and path.name == self.server.cuts
        content = content[: len(content) // 2] if is_cut else content
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


@pytest.fixture(params=[False, True], ids=["hub", "mirror"])
def server(request, tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Repository) as server:
        server.folder, server.requests, server.cuts = tmp_path / "published", [], None
        server.is_mirror = request.param
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server
        server.shutdown()


def test_downloading_and_then_working_offline(server, monkeypatch):
    weights = tiny.write(server.folder, tiny.bert)
    (server.folder / "pytorch_model.bin").touch()
    with pytest.raises(FileNotFoundError, match="DEEPKIT_OFFLINE"):
        hub.load("tiny/bert")
    assert server.requests == []

    monkeypatch.setenv("DEEPKIT_OFFLINE", "0")
    with pytest.raises(FileNotFoundError, match="Check the name"):
        hub.load("tiny/other")
    server.cuts = "model.safetensors"
    with pytest.raises(OSError, match=r"model\.safetensors of tiny/bert couldn't be downloaded"):
        hub.load("tiny/bert")
    server.cuts = None
    assert_close(hub.load("tiny/bert")(X), tiny.bert(weights, X), 1e-4)
    fetched = {name for method, name in server.requests if method == "GET"}
    assert fetched == {"config.json", "vocab.txt", "model.safetensors"}

    monkeypatch.setenv("DEEPKIT_OFFLINE", "1")
    server.requests.clear()
    model = hub.load("tiny/bert", revision="main")
    assert model.tokenizer.encode("cat") == [2, 6, 3] and server.requests == []
