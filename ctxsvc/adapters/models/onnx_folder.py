"""A local encoder's files, and how they say its token vectors become one vector."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from ctxsvc.errors import invalid

# From states by text, token and dimension, and a mask by text and token, padded on the right.
Pooling = Callable[[NDArray[Any], NDArray[np.bool_]], NDArray[Any]]

_POOLING_FILE = "1_Pooling/config.json"


def _weighted(states: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    # The sum points the same way as the mean.
    return np.asarray((states * weights[:, :, None]).sum(axis=1, dtype=np.float32))


def _highest(states: NDArray[Any], mask: NDArray[np.bool_]) -> NDArray[Any]:
    # Padding stands in as the first token, which changes no maximum.
    return np.asarray(np.where(mask[:, :, None], states, states[:, :1]).max(axis=1))


# By the names that sentence-transformers saves: a mode, or before that a flag for each.
_POOLINGS: dict[str, Pooling] = {
    "cls": lambda states, mask: states[:, 0],
    "lasttoken": lambda states, mask: states[np.arange(len(mask)), mask.sum(axis=1) - 1],
    "max": _highest,
    "mean": _weighted,
    "mean_sqrt_len_tokens": _weighted,
    "weightedmean": lambda states, mask: _weighted(states, mask * mask.cumsum(axis=1)),
}
_FLAGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "weightedmean_tokens": "weightedmean",
}


def declared_pooling(source: str) -> Pooling:
    """The mean, where the model declares nothing."""
    file = _find(source, _POOLING_FILE)
    if file is None:
        return _POOLINGS["mean"]
    try:
        config = orjson.loads(file.read_text("utf-8-sig"))
        flags = [
            key.removeprefix("pooling_mode_")
            for key, chosen in config.items()
            if key.startswith("pooling_mode_") and chosen
        ]
        modes = config.get("pooling_mode") or [_FLAGS.get(flag, flag) for flag in flags]
        [mode] = [modes] if isinstance(modes, str) else modes
        return _POOLINGS[mode]
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        raise invalid(
            "embedder",
            f"{file} does not declare exactly one pooling of {', '.join(_POOLINGS)}; "
            "give an export with a sentence_embedding output",
        ) from None


def model_file(source: str, names: Sequence[str]) -> Path:
    """The first of `names` in a folder, or in a model on the Hugging Face hub."""
    for name in names:
        if file := _find(source, name):
            return file
    if os.path.isdir(os.path.expanduser(source)):
        raise invalid("embedder", f"{source} has no {' or '.join(names)}; add the file")
    raise _not_on_hub(source, names[0], "not found")


def _find(source: str, name: str) -> Path | None:
    folder = Path(os.path.expanduser(source))
    if os.path.isdir(folder):
        return folder / name if (folder / name).is_file() else None

    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return Path(hf_hub_download(source, name))
    except EntryNotFoundError:
        return None
    except Exception as error:  # The hub passes on its HTTP library's errors.
        raise _not_on_hub(source, name, type(error).__name__) from None


def _not_on_hub(source: str, name: str, reason: str) -> Exception:
    return invalid(
        "embedder",
        f"{source!r} is not a folder, and the Hugging Face hub gave no {name} for it "
        f"({reason}); check the name and the network, or give a folder",
    )
