"""Facts about models, looked up by name. `models.toml` holds them and describes the schema."""

import dataclasses
import fnmatch
import functools
import os
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from ctxsvc.adapters.files.toml_values import read_toml
from ctxsvc.adapters.models import framing
from ctxsvc.adapters.models.framing import Framing
from ctxsvc.adapters.models.image_costs import RULES, ImageRule, Size, detail_level
from ctxsvc.adapters.models.published import Published, published
from ctxsvc.adapters.models.tokenizers import (
    ENCODINGS,
    FITTED,
    QWEN,
    Estimate,
    GeminiEstimate,
    Highest,
    Tokenizer,
    TokenizerFile,
    fitted_estimate,
    openai_encoding,
    qwen_encoding,
)
from ctxsvc.base import checks
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history.format import Window

_FORMATS = ("openai_chat", "anthropic", "gemini")
_FLAGS = ("cache_points", "defers_tools", "strict_order", "strips_thinking")
_KEYS = (
    "names",
    "like",
    "format",
    "tokenizer",
    "tool_prompt_tokens",
    "page_tokens",
    "image",
    "framing",
    "builtin_tools",
    "context_window",
    "output_room",
    "max_images",
    "cache_seconds",
    *_FLAGS,
)
LONGEST_NAME = 512
_AFTER_PREFIX = re.compile(r"^|(?<=[/.:])")
_AS_DASHES = str.maketrans(".:@_ ", "-----")


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class Model:
    format: str | None = None
    tokenizer: Tokenizer
    tool_prompt_tokens: int
    page_tokens: int
    image_rules: tuple[ImageRule, ...]
    framing: Framing
    builtin_tools: Mapping[str, int]
    context_window: int | None = None
    output_room: int = 0
    cache_points: bool = False
    defers_tools: bool = False
    max_images: int = 0
    cache_seconds: tuple[float, float] = 3600, 86_400  # of the short cache and the long one
    strict_order: bool = True
    strips_thinking: bool = False

    def builtin_tool_tokens(self, kind: str) -> int:
        """For a tool that the provider defines, whose type may end in a version."""
        known = [name for name in self.builtin_tools if kind.startswith(name)]
        return self.builtin_tools[max(known, key=len, default="other")]

    def image_tokens(self, size: Size | None, detail: str | None) -> int:
        """The cost of an image, or with no size the most that one can cost.

        `detail` is OpenAI's detail or Gemini's media resolution.
        """
        level = detail_level(detail)
        return max(rule(size, level) for rule in self.image_rules)


_Row = tuple[re.Pattern[str], Model]


class ModelTable:
    """Made by `builtin_models` or `load_models`."""

    def __init__(
        self, layers: Sequence[Sequence[_Row]], openai_default: Model, cautious: Model
    ) -> None:
        self.openai_default = openai_default
        self.cautious = cautious
        self._layers = layers
        self._find = functools.lru_cache(maxsize=1024)(functools.partial(_match, layers))

    def find(self, name: str) -> Model | None:
        return self._find(name) if len(name) <= LONGEST_NAME else None


@functools.cache
def builtin_models() -> ModelTable:
    document = tomllib.loads((resources.files(__package__) / "models.toml").read_text("utf-8"))
    cautious = Model(**_facts(document["cautious"], Path()))
    table = _extended(ModelTable([], cautious, cautious), document["model"], Path("models.toml"))
    default = document["openai_default"]
    parent = table.find(default["like"]) or cautious
    table.openai_default = dataclasses.replace(parent, **_facts(default, Path(), parent))
    return table


def load_models(path: str | os.PathLike[str], *, encoding: str | None = None) -> ModelTable:
    """The built-in table, with the rows of a TOML file taking precedence."""
    file = Path(path)
    document = read_toml(file, encoding)
    rows = document.pop("model", [])
    if document or not isinstance(rows, list):
        key = next(iter(document), "model")
        raise invalid(str(file), f"{key}: is not a [[model]] row; start each row with [[model]]")
    return _extended(builtin_models(), rows, file)


def _match(layers: Sequence[Sequence[_Row]], name: str) -> Model | None:
    tails = list(map(_plain, _tails(name)))
    for rows in layers:
        for tail in tails:
            for pattern, model in reversed(rows):
                if pattern.match(tail):
                    return model
    return None


def _tails(name: str) -> list[str]:
    """The name without each prefix. Leftmost first, as a fine-tuned model's tail is its owner's."""
    name = name.strip()
    return [name[found.start() :] for found in _AFTER_PREFIX.finditer(name)]


def window_of(name: str | None, model: Model) -> Window | None:
    """The table's own figure, or else the published one."""
    tokens = model.context_window
    if tokens is None:
        tokens = published_for(name).window
    if not tokens:
        return None
    # A small variant of a large model does not set that much aside.
    return Window(tokens, tokens - model.output_room if tokens > 2 * model.output_room else tokens)


def published_for(name: str | None) -> Published:
    if not name or len(name) > LONGEST_NAME:
        return Published()
    return published(each for tail in _tails(name) for each in (tail, _plain(tail)))


def _plain(name: str) -> str:
    return name.lower().translate(_AS_DASHES)


def _extended(base: ModelTable, entries: list[Any], file: Path) -> ModelTable:
    rows: list[_Row] = []
    layers = [rows, *base._layers]
    for number, entry in enumerate(entries, 1):
        try:
            _check_keys("", entry, _KEYS)
            pattern = _pattern(entry.get("names"))
            parent = base.cautious
            if "like" in entry:
                like = checks.text("like", entry["like"])
                if (found := _match(layers, like)) is None:
                    raise invalid("like", f"{like!r} is unknown; name a built-in or earlier model")
                parent = found
            rows.append(
                (pattern, dataclasses.replace(parent, **_facts(entry, file.parent, parent)))
            )
        except InvalidArgument as error:
            raise InvalidArgument(
                f"{file}: [[model]] row {number}: {error}", field=error.field, row=number
            ) from None
    return ModelTable(layers, base.openai_default, base.cautious)


def _check_keys(field: str, table: Any, known: Collection[str]) -> None:
    if not isinstance(table, dict):
        raise invalid(field or "model", f"is {checks.kind_of(table)}; give a table")
    for key in table:
        if key not in known:
            place = f"{field}.{key}" if field else key
            raise invalid(place, f"is not a known key; use one of {', '.join(known)}")


def _pattern(names: Any) -> re.Pattern[str]:
    names = [names] if isinstance(names, str) else names
    if not (isinstance(names, list) and names and all(isinstance(n, str) and n for n in names)):
        raise invalid("names", 'is missing or is not a list of names; write names = ["my-model"]')
    globs = [_plain(name) + variant for name in names for variant in ("", "-*")]
    return re.compile("|".join(map(fnmatch.translate, globs)))


def _facts(entry: dict[str, Any], folder: Path, parent: Model | None = None) -> dict[str, Any]:
    """The fields of `Model` that a row sets. Its tables add to those of its parent."""
    facts: dict[str, Any] = {
        key: checks.whole(key, entry[key])
        for key in ("tool_prompt_tokens", "page_tokens", "context_window", "output_room")
        if key in entry
    }
    if "max_images" in entry:
        facts["max_images"] = checks.whole("max_images", entry["max_images"])
    if "cache_seconds" in entry:
        facts["cache_seconds"] = _cache_seconds(entry["cache_seconds"])
    facts |= {key: checks.flag(key, entry[key]) for key in _FLAGS if key in entry}
    if "format" in entry:
        if entry["format"] not in _FORMATS:
            raise invalid("format", f"is not a known format; give one of {', '.join(_FORMATS)}")
        facts["format"] = entry["format"]
    if "tokenizer" in entry:
        facts["tokenizer"] = _tokenizer(entry["tokenizer"], folder)
    if "image" in entry:
        image = entry["image"]
        rules = image if isinstance(image, list) and image else [image]
        facts["image_rules"] = tuple(map(_image_rule, rules))
    if "framing" in entry:
        _check_keys("framing", entry["framing"], framing.KEYS)
        facts["framing"] = (parent.framing if parent else Framing()).changed(entry["framing"])
    if "builtin_tools" in entry:
        tools = entry["builtin_tools"]
        _check_keys("builtin_tools", tools, tools)
        own = {name: checks.whole(f"builtin_tools.{name}", tools[name]) for name in tools}
        facts["builtin_tools"] = {**(parent.builtin_tools if parent else {}), **own}
    return facts


def _cache_seconds(value: Any) -> tuple[float, float]:
    if not (isinstance(value, list) and len(value) == 2):
        raise invalid("cache_seconds", "is not a short and a long lifetime; write [300, 3600]")
    short = checks.real("cache_seconds", value[0], least=0)
    return short, checks.real("cache_seconds", value[1], least=short)


def _tokenizer(value: Any, folder: Path) -> Tokenizer:
    if value == "gemini":
        return GeminiEstimate()
    if value == QWEN:
        return qwen_encoding()
    if isinstance(value, list) and value:
        return Highest(_tokenizer(each, folder) for each in value)
    if isinstance(value, dict):
        _check_keys("tokenizer", value, ("factor", "single_digits", "capitals"))
        return Estimate(
            checks.real("tokenizer.factor", value.get("factor"), least=0.1, most=100),
            single_digits=checks.flag("tokenizer.single_digits", value.get("single_digits", False)),
            capitals=checks.real("tokenizer.capitals", value.get("capitals", 0), least=0, most=1),
        )
    if value in ENCODINGS:
        return openai_encoding(value)
    if value in FITTED:
        return fitted_estimate(value)
    if not (isinstance(value, str) and value.endswith(".json")):
        raise invalid(
            "tokenizer",
            f"is not a tokenizer; give one of {', '.join(ENCODINGS + FITTED)}, {QWEN}, gemini, "
            "the path of a tokenizer.json, or { factor = 1.5 }",
        )
    try:
        return TokenizerFile(folder / os.path.expanduser(value))
    except InvalidArgument as error:
        raise invalid("tokenizer", str(error)) from None


def _image_rule(value: Any) -> ImageRule:
    kind = RULES.get(str(value.get("rule"))) if isinstance(value, dict) else None
    if kind is None:
        raise invalid("image.rule", f"is missing or unknown; give one of {', '.join(RULES)}")
    types = {field.name: field.type for field in dataclasses.fields(kind)}
    _check_keys("image", value, ("rule", *types))
    numbers = {
        key: checks.real(f"image.{key}", value.get(key), least=0, most=1000)
        if wanted is float
        else checks.whole(f"image.{key}", value.get(key), least=1)
        for key, wanted in types.items()
    }
    rule: ImageRule = kind(**numbers)
    return rule
