"""The networks behind a folder of pretrained weights, each as a function from a list to a matrix."""

import json
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from widedeep.errors import InputError, needing
from widedeep.machine import cores

Function = Callable[[list[Any]], Any]
ONNX_FILES = ["onnx/model.onnx", "model.onnx", "onnx/model.onnx_data"]
MOST_TOKENS = 256


def text_network(folder: Path, output: int) -> Function:
    """The tokens' vectors, pooled as sentence-transformers' settings say or else averaged, at unit length.

    `output` is the one to take of an ONNX file's outputs.
    """
    config, pooling = _settings(folder / "config.json"), _settings(folder / "1_Pooling/config.json")
    most_tokens = min(MOST_TOKENS, config.get("max_position_embeddings", MOST_TOKENS))
    tokenize = _tokenizer(folder / "tokenizer.json", most_tokens, config.get("pad_token_id") or 0)
    hidden_states = _on_onnx(onnx, output) if (onnx := onnx_file(folder)) else _on_torch(folder)

    def encode(texts: list[str]) -> np.ndarray:
        tokens = tokenize([text[: 40 * MOST_TOKENS] for text in texts])
        ids, mask = np.array([each.ids for each in tokens]), np.array([each.attention_mask for each in tokens])
        vectors = pooled(hidden_states(ids, mask), mask, pooling)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

    return encode


def _tokenizer(file: Path, most_tokens: int, pad_id: int) -> Callable[[list[str]], list[Any]]:
    """It pads to a batch's longest text, and not to a fixed length."""
    with needing("text", "A text encoder"):
        import tokenizers
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(file))
    if tokenizers.__version__.startswith("0."):  # transformers, in the `image` extra, still requires this series
        tokenizer.enable_truncation(most_tokens)
        tokenizer.enable_padding(pad_id=pad_id)
        return tokenizer.encode_batch_fast
    tokenizer.truncation, tokenizer.padding = tokenizers.Truncation(most_tokens), tokenizers.Padding(pad_id=pad_id)
    return tokenizer.compile().encode_batch


def onnx_file(folder: Path) -> Path | None:
    return next((folder / file for file in ONNX_FILES[:2] if (folder / file).exists()), None)


def embedding_output(folder: Path, name: str) -> int:
    """The first of the ONNX file's outputs that holds vectors, and not a task's logits. 0 if there is no such file."""
    if not (file := onnx_file(folder)):
        return 0
    config, outputs = _settings(folder / "config.json"), _session(file).get_outputs()
    has_head = any("For" in each for each in config.get("architectures") or ())  # as in BertForMaskedLM
    width = config.get("hidden_size") or config.get("dim") or config.get("d_model")
    for position, output in enumerate(outputs):
        has_other_width = width and output.shape and isinstance(output.shape[-1], int) and output.shape[-1] != width
        if not re.search("logit|score|prob", output.name) and not (has_head and has_other_width):
            return position
    raise InputError(
        f"The ONNX file of {name!r} ends in a task's head: it gives {outputs[0].name!r}, and no vectors of the text. "
        "Name an embedding model, or export this one for feature extraction."
    )


def pooled(states: np.ndarray, mask: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
    """[texts, width] from [texts, tokens, width], up to a scale. An ONNX file may have pooled them itself."""

    def is_mode(name: str, flag: str) -> bool:
        return settings.get("pooling_mode") == name or bool(settings.get(f"pooling_mode_{flag}"))

    if states.ndim == 2:
        return states
    if is_mode("cls", "cls_token"):
        return states[:, 0]
    if is_mode("lasttoken", "lasttoken"):
        return states[np.arange(len(states)), mask.sum(axis=1) - 1]
    if is_mode("max", "max_tokens"):
        return np.where(mask[..., None], states, -np.inf).max(axis=1)
    return (states * mask[..., None]).sum(axis=1)


def image_network(folder: Path) -> Function:
    with needing("image", "An image encoder"):
        import torch
        from transformers import AutoImageProcessor
    (model, has_pooler), processor = _transformer(folder), AutoImageProcessor.from_pretrained(folder, **_NO_CODE)
    model = getattr(model, "vision_model", model)  # of a model of images and texts, such as CLIP

    def encode(images: list[Any]) -> np.ndarray:
        with torch.inference_mode():
            result = model(**processor(images=images, return_tensors="pt").to(model.device))
        own = getattr(result, "pooler_output", None) if has_pooler else None
        return (result.last_hidden_state[:, 0] if own is None else own.flatten(1)).cpu().numpy()

    return encode


_NO_CODE = {"trust_remote_code": False, "local_files_only": True}


def _transformer(folder: Path) -> tuple[Any, bool]:
    """Also whether it has a trained pooler. One that the checkpoint lacks gets random weights, anew at each load."""
    import torch
    from transformers import AutoModel, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    model, loaded = AutoModel.from_pretrained(
        folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **_NO_CODE
    )
    if lacking := [key for key in loaded["missing_keys"] if "pooler" not in key and "num_batches" not in key]:
        raise ValueError(f"its weights lack {lacking[0]}.")
    has_pooler = not any("pooler" in key for key in loaded["missing_keys"])
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval(), has_pooler


@cache
def _session(file: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or onnxruntime reports to its maker. It reads this as it is imported
    with needing("text", "A text encoder"):
        import onnxruntime
    onnxruntime.disable_telemetry_events()  # in case the program had imported it already
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would slow what runs next
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def _on_onnx(file: Path, output: int) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    session = _session(file)
    wanted = [session.get_outputs()[output].name]
    names = [each.name for each in session.get_inputs()]

    def run(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return session.run(wanted, {name: inputs[name] for name in names})[0]

    return run


def _on_torch(folder: Path) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    with needing("image", "A text encoder with no ONNX file"):
        import torch

        model = _transformer(folder)[0]

    def run(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            inputs, visible = (torch.from_numpy(each).to(model.device) for each in (ids, mask))
            return model(input_ids=inputs, attention_mask=visible).last_hidden_state.cpu().numpy()

    return run


def _settings(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.exists() else {}
