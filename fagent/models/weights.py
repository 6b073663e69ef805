"""The embedded model's weights: downloaded once, and converted to a GGUF file in a cache."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from fagent.core.errors import ModelError
from fagent.core.extras import extra
from fagent.core.text import clip

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
REVISION = "31b70e2e869a7173562077fd711b654946d38674"
_FILES = ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors")


def cache_folder() -> Path:
    """FAGENT_CACHE, or `fagent` in the user's cache folder."""
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("FAGENT_CACHE") or Path(caches, "fagent")).expanduser()


def default_weights() -> Path:
    """The default model's GGUF file. Only the first use needs the network."""
    target = cache_folder() / "SmolLM2-1.7B-Instruct-Q8_0.gguf"
    if not target.exists():
        try:
            _install(target)
        except OSError as error:
            raise ModelError(
                f"Cannot write the model to {target.parent}: {error.strerror or error}. "
                "Set FAGENT_CACHE to a folder with 6 GB free."
            ) from error
    return target


def _install(target: Path) -> None:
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
            # All work happens in here, and only a whole file leaves.
            work = target.with_suffix(".download")
            _say(
                f"First use: downloading {REPOSITORY} (3.4 GB, Apache-2.0) from Hugging Face, "
                f"to keep as {target} (1.8 GB)."
            )
            _download(work)
            _convert(work, work / "converted")
            (work / "converted").replace(target)
            shutil.rmtree(work, ignore_errors=True)
    finally:
        lock.release()


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _download(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    try:
        for name in _FILES:
            hf_hub_download(REPOSITORY, name, revision=REVISION, local_dir=folder)
    except Exception as error:  # the hub's client has no one base for its errors
        raise ModelError(
            f"Cannot download {REPOSITORY}: {clip(str(error), 200)} Check the network and the "
            "disk's space and try again, or use a GGUF file of your own: 'local:PATH'."
        ) from error


def _convert(source: Path, target: Path) -> None:
    """Write a Llama model's bfloat16 safetensors as Q8_0, one tensor in memory at a time."""
    import gguf
    import numpy as np
    from huggingface_hub.utils.tqdm import tqdm

    config, chat, tokenizer = (json.loads((source / name).read_bytes()) for name in _FILES[:3])
    writer = gguf.GGUFWriter(target, "llama")
    _describe(writer, config)
    _describe_tokens(writer, config, tokenizer)
    writer.add_chat_template(chat["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    kinds = {1: gguf.GGMLQuantizationType.F32, 2: gguf.GGMLQuantizationType.Q8_0}  # by dimensions

    with (source / "model.safetensors").open("rb") as file:
        tensors = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        tensors.pop("__metadata__", None)
        body = file.tell()
        for name, tensor in tensors.items():
            shape, kind = tensor["shape"], kinds[len(tensor["shape"])]
            size = int(np.prod(gguf.quant_shape_to_byte_shape(shape, kind)))
            renamed = str(names.get_name(name, try_suffixes=[".weight"]))
            writer.add_tensor_info(renamed, shape, np.dtype(np.float32), size, raw_dtype=kind)
        try:
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            progress = tqdm(tensors.items(), desc="Converting")  # type: ignore[no-untyped-call]
            for name, tensor in progress:
                (start, stop), shape = tensor["data_offsets"], tensor["shape"]
                file.seek(body + start)
                halves = np.frombuffer(file.read(stop - start), "<u2")
                values = (halves.astype(np.uint32) << 16).view(np.float32)
                if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates adjacent rows
                    values = values.reshape(count, 2, -1, shape[1]).swapaxes(1, 2)
                writer.write_tensor_data(gguf.quantize(values.reshape(shape), kinds[len(shape)]))
        finally:
            writer.close()
    with target.open("rb+") as written:
        os.fsync(written.fileno())


def _describe(writer: Any, config: dict[str, Any]) -> None:
    import gguf

    writer.add_name(REPOSITORY)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokens(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    from gguf import TokenType

    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [TokenType.CONTROL if t in special else TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)
