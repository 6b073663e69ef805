"""The first use, in real processes, with a tiny model in the place of the download."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fagent import ModelError
from fagent.models import weights

ROOT = Path(__file__).resolve().parents[3]
NAME = weights.FILE_NAME


def download_tiny_model(folder):
    import numpy as np

    sizes = "max_position_embeddings hidden_size shared_intermediate_size"
    ones = "num_hidden_layers num_attention_heads num_key_value_heads rms_norm_eps rope_theta"
    config = dict.fromkeys(sizes.split(), 32) | dict.fromkeys(ones.split(), 1)
    scales = "attention_multiplier embedding_multiplier residual_multiplier logits_scaling"
    config |= dict.fromkeys(scales.split(), 1)
    config |= dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], 0)
    tokenizer = {"model": {"vocab": {"a": 0, "aa": 1}, "merges": [["a", "a"]]}, "added_tokens": []}
    folder.mkdir(exist_ok=True)
    (folder / "chat_template.jinja").write_text("x")
    for name, content in {"config": config, "tokenizer": tokenizer}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    rows = np.repeat(np.arange(4, dtype="<f4"), 32)  # row n holds the number n
    tensor = {"dtype": "BF16", "shape": [4, 32], "data_offsets": [0, 256]}
    head = json.dumps({"model.layers.0.self_attn.q_proj.weight": tensor}).encode()
    body = rows.view("<u2")[1::2].tobytes()
    (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + body)
    time.sleep(0.5)


def first_use(cache, sabotage="pass"):
    code = (
        "import gguf, os; from tests.models.text.test_weights import *;"
        f"weights._download = download_tiny_model; {sabotage}; weights.default_weights()"
    )
    env = os.environ | {"FAGENT_CACHE": str(cache)}
    return subprocess.Popen(
        [sys.executable, "-c", code], cwd=ROOT, env=env, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.weights
def test_a_killed_first_use_leaves_no_model_and_two_at_once_download_one(tmp_path):
    import gguf

    killed = first_use(tmp_path, "gguf.quantize = lambda *_: os._exit(9)")
    assert "0.7 GB" in killed.communicate()[1] and killed.returncode == 9
    assert not (tmp_path / NAME).exists()

    both = [first_use(tmp_path), first_use(tmp_path)]
    assert "".join(process.communicate()[1] for process in both).count("First use") == 1
    assert [process.returncode for process in both] == [0, 0]
    assert {path.name for path in tmp_path.iterdir() if path.suffix != ".lock"} == {NAME}
    (tensor,) = gguf.GGUFReader(tmp_path / NAME).tensors
    assert list(gguf.dequantize(tensor.data, tensor.tensor_type)[:, 0].round()) == [0, 2, 1, 3]


def terminal_output(command, env):
    """What a command writes to its standard error, when that is a terminal."""
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run(command, cwd=ROOT, env=env, stderr=theirs, check=True)
    os.set_blocking(ours, False)
    try:
        return os.read(ours, 65536).decode(errors="replace")
    finally:
        os.close(ours)
        os.close(theirs)


@pytest.mark.weights
def test_progress_bars_draw_only_on_a_terminal(tmp_path):
    code = """if True:
        import huggingface_hub
        from tests.models.text.test_weights import download_tiny_model, weights

        def download(repository, name, revision, local_dir):
            if name == "model.safetensors":
                for _ in huggingface_hub.utils.tqdm([1], desc="Downloading"):
                    download_tiny_model(local_dir)

        huggingface_hub.hf_hub_download = download
        weights.default_weights()
    """
    command = [sys.executable, "-c", code]
    env = {name: value for name, value in os.environ.items() if "PROGRESS_BARS" not in name}
    drawn = terminal_output(command, env | {"FAGENT_CACHE": str(tmp_path / "terminal")})
    assert "Downloading" in drawn and "Converting" in drawn

    env["FAGENT_CACHE"] = str(tmp_path / "pipe")
    logged = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, check=True).stderr
    assert logged.startswith(b"First use") and len(logged.splitlines()) == 1


@pytest.mark.weights
def test_a_failed_download_or_an_unusable_cache_names_the_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("FAGENT_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ModelError, match=r"Cannot download.*local:PATH"):
        weights.default_weights()
    (tmp_path / "file").touch()
    monkeypatch.setenv("FAGENT_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(ModelError, match="Set FAGENT_CACHE"):
        weights.default_weights()


def test_a_later_use_needs_no_hub_and_says_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FAGENT_CACHE", str(tmp_path))
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    (tmp_path / NAME).touch()
    assert weights.default_weights() == tmp_path / NAME
    assert capsys.readouterr() == ("", "")
