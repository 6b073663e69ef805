"""The embedded model's weights: downloaded once, and converted to a GGUF file in a cache."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

from fagent.core.errors import ModelError
from fagent.core.extras import extra
from fagent.core.text import clip

REPOSITORY = "ibm-granite/granite-4.0-350m"
REVISION = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"
FILE_NAME = "granite-4.0-350m-Q8_0.gguf"
_DOWNLOADS = ("config.json", "tokenizer.json", "chat_template.jinja", "model.safetensors")
_ROWS_AT_ONCE = 4096  # bounds the memory that converting takes


def cache_folder() -> Path:
    """FAGENT_CACHE, or `fagent` in the user's cache folder."""
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("FAGENT_CACHE") or Path(caches, "fagent")).expanduser()


def default_weights() -> Path:
    """The default model's GGUF file. Only the first use needs the network."""
    target = cache_folder() / FILE_NAME
    if not target.exists():
        try:
            _install_once(target)
        except OSError as error:
            raise ModelError(
                f"Cannot write the model to {target.parent}: {error.strerror or error}. "
                "Set FAGENT_CACHE to a folder with 1.2 GB free."
            ) from error
    return target


def _install_once(target: Path) -> None:
    """Install the model, or wait while another process does."""
    from filelock import FileLock, Timeout

    with extra("local"):  # before any download, which would be wasted without these
        import gguf  # noqa: F401
        import huggingface_hub  # noqa: F401

    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        _say(f"Waiting for another process, which is downloading {REPOSITORY}.")
        lock.acquire()
    try:
        if not target.exists():
            _install(target)
    finally:
        lock.release()


def _install(target: Path) -> None:
    """Work in a folder beside the target, so that a kill never leaves half a model in its place."""
    _say(
        f"First use: downloading {REPOSITORY} (0.7 GB, Apache-2.0) from Hugging Face, "
        f"to keep as {target} (0.4 GB)."
    )
    work = target.with_suffix(".download")
    _download(work)
    _convert(work, work / "converted")
    (work / "converted").replace(target)
    shutil.rmtree(work, ignore_errors=True)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _on_terminal() -> bool:
    """Whether to draw progress bars, which would fill a log with redrawn lines."""
    return sys.stderr is not None and sys.stderr.isatty()


def _download(folder: Path) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with nullcontext() if _on_terminal() else disable_progress_bars():
            for name in _DOWNLOADS:
                hf_hub_download(REPOSITORY, name, revision=REVISION, local_dir=folder)
    except Exception as error:  # the hub's client has no one base for its errors
        raise ModelError(
            f"Cannot download {REPOSITORY}: {clip(str(error), 200)} Check the network and the "
            "disk's space and try again, or use a GGUF file of your own: 'local:PATH'."
        ) from error


@dataclass(frozen=True)
class _Tensor:
    """A tensor of the GGUF file, and where its bfloat16 values begin in the downloaded file."""

    name: str
    shape: tuple[int, ...]
    offset: int
    rotary_heads: int = 0  # on the query and key projections, whose rows are reordered


def _convert(source: Path, target: Path) -> None:
    """Write a Granite model's safetensors as a GGUF file, with its matrices in 8 bits (Q8_0)."""
    import gguf
    import numpy as np
    from huggingface_hub.utils.tqdm import tqdm

    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "granite")
    _describe_model(writer, config)
    _describe_tokens(writer, config, json.loads((source / "tokenizer.json").read_bytes()))
    writer.add_chat_template((source / "chat_template.jinja").read_text(encoding="utf-8"))

    with (source / "model.safetensors").open("rb") as file, closing(writer):
        tensors = list(_tensors(file, config))
        for tensor in tensors:
            kind = _stored_type(tensor)
            size = prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind))
            writer.add_tensor_info(tensor.name, tensor.shape, np.dtype("f4"), size, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        hidden = not _on_terminal()
        for tensor in tqdm(tensors, desc="Converting", disable=hidden):  # type: ignore[no-untyped-call]
            writer.write_tensor_data(_converted(file, tensor))
    with target.open("rb+") as written:
        os.fsync(written.fileno())


def _tensors(file: BinaryIO, config: dict[str, Any]) -> Iterator[_Tensor]:
    """The tensors that a safetensors file lists in its header, as llama.cpp names them."""
    import gguf

    header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    header.pop("__metadata__", None)
    body = file.tell()
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

    def renamed(name: str) -> str:
        return str(names.get_name(name, try_suffixes=[".weight"]))

    for name, entry in header.items():
        shape = tuple(entry["shape"])
        start, end = (body + offset for offset in entry["data_offsets"])
        name = name.replace("shared_mlp.output_linear", "mlp.down_proj")
        if "shared_mlp.input_linear" in name:  # two matrices, one above the other
            half = (shape[0] // 2, shape[1])
            for part, offset in (("mlp.gate_proj", start), ("mlp.up_proj", (start + end) // 2)):
                yield _Tensor(renamed(name.replace("shared_mlp.input_linear", part)), half, offset)
        else:
            yield _Tensor(renamed(name), shape, start, heads.get(name.split(".")[-2], 0))


def _stored_type(tensor: _Tensor) -> Any:
    from gguf import GGMLQuantizationType

    return GGMLQuantizationType.Q8_0 if len(tensor.shape) == 2 else GGMLQuantizationType.F32


def _converted(file: BinaryIO, tensor: _Tensor) -> Any:
    """A tensor's values, as the GGUF file holds them."""
    import gguf
    import numpy as np

    file.seek(tensor.offset)
    rows = np.frombuffer(file.read(2 * prod(tensor.shape)), "<u2").reshape(tensor.shape)
    if tensor.rotary_heads:
        # The source pairs each row of a head's first half with one of its second half.
        # llama.cpp wants the two rows of a pair next to each other.
        halves = rows.reshape(tensor.rotary_heads, 2, -1, tensor.shape[1])
        rows = halves.swapaxes(1, 2).reshape(tensor.shape)
    pieces = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        # A bfloat16 is the upper half of a float32.
        values = (rows[start : start + _ROWS_AT_ONCE].astype(np.uint32) << 16).view(np.float32)
        pieces.append(gguf.quantize(values, _stored_type(tensor)))
    return np.concatenate(pieces)


def _describe_model(writer: Any, config: dict[str, Any]) -> None:
    import gguf

    writer.add_name(REPOSITORY)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _describe_tokens(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    from gguf import TokenType

    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    added_types = {
        token["content"]: TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED
        for token in tokenizer["added_tokens"]
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(tokens)
    writer.add_token_types([added_types.get(token, TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)
