"""Each provider's formula for the tokens in an image. The numbers are in `models.toml`.

A rule is called with the size in pixels and a detail from `detail_level`. With no size it gives
the most that an image can cost.
"""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass

Size = tuple[int, int]
ImageRule = Callable[[Size | None, str], int]


def detail_level(detail: str | None) -> str:
    """One word for OpenAI's `detail` or Gemini's media resolution, however it is spelled."""
    letters = "".join(filter(str.isalpha, str(detail)[-64:])).lower()
    levels = ("ultra_high", "high", "medium", "low", "original")
    return next((level for level in levels if letters.endswith(level.replace("_", ""))), "auto")


def _squares(size: Size, side: int) -> int:
    return -(-size[0] // side) * -(-size[1] // side)


def _shrunk(size: Size, side: int, limit: int) -> Size:
    """The size once `side`, one of its two, is brought down to `limit`. Rounds up."""
    if side <= limit:
        return size
    return -(-size[0] * limit // side), -(-size[1] * limit // side)


@dataclass(frozen=True, slots=True)
class OpenAITiles:
    """A base charge, and above low detail a charge for each 512-pixel square."""

    base: int
    tile: int

    def __call__(self, size: Size | None, detail: str) -> int:
        if detail == "low":
            return self.base
        size = size or (2048, 768)
        size = _shrunk(size, max(size), 2048)
        return self.base + self.tile * _squares(_shrunk(size, min(size), 768), 512)


@dataclass(frozen=True, slots=True)
class OpenAIPatches:
    """A multiple of the 32-pixel patches, of which each detail allows so many."""

    multiplier: float
    low: int
    high: int
    original: int
    auto: int

    def __call__(self, size: Size | None, detail: str) -> int:
        budgets = {"low": self.low, "high": self.high, "original": self.original}
        budget = budgets.get(detail, self.auto)
        patches = budget if size is None else _patches_within(size, budget)
        # Rounded first, so that a product a hair over a whole number does not cost a token.
        return math.ceil(round(patches * self.multiplier, 6))


def _patches_within(size: Size, budget: int) -> int:
    if (patches := _squares(size, 32)) <= budget:
        return patches
    width, height = size
    across, down = math.isqrt(budget * width // height), math.isqrt(budget * height // width)
    if not (across and down):
        return budget
    # The side that loses more by ending on a whole patch sets the scale.
    if across * height <= down * width:
        return across * -(-across * height // width)
    return down * -(-down * width // height)


@dataclass(frozen=True, slots=True)
class AnthropicPatches:
    """A token for each 28-pixel patch, at the largest size within both limits."""

    long_edge: int
    most: int

    def __call__(self, size: Size | None, detail: str) -> int:
        if size is None:
            return self.most
        long, short = max(size), min(size)

        def cost(edge: int) -> int:
            return _squares((edge, max(1, round(edge * short / long))), 28)

        edges = range(1, min(long, self.long_edge) + 1)
        return cost(bisect.bisect_right(edges, self.most, key=cost))


@dataclass(frozen=True, slots=True)
class GeminiLevels:
    """A flat charge for each media resolution."""

    low: int
    medium: int
    high: int
    ultra_high: int
    auto: int

    def __call__(self, size: Size | None, detail: str) -> int:
        costs = {
            "low": self.low,
            "medium": self.medium,
            "high": self.high,
            "ultra_high": self.ultra_high,
        }
        return costs.get(detail, self.auto)


@dataclass(frozen=True, slots=True)
class GeminiTiles:
    """A charge for each crop, whose side is two thirds of the image's shorter one."""

    tile: int

    def __call__(self, size: Size | None, detail: str) -> int:
        size = size or (3072, 384)  # No other shape makes more crops.
        if max(size) <= 384:
            return self.tile
        size = _shrunk(size, max(size), 3072)
        crop = min(max(2 * min(size) // 3, 256), 768)
        return self.tile * _squares(size, crop)


RULES: dict[str, type] = {
    "openai_tiles": OpenAITiles,
    "openai_patches": OpenAIPatches,
    "anthropic_patches": AnthropicPatches,
    "gemini_levels": GeminiLevels,
    "gemini_tiles": GeminiTiles,
}
