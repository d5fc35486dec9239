import random

import pytest

from ctxsvc.adapters.models.table import builtin_models

MODELS = builtin_models()


@pytest.mark.parametrize(
    ("model", "size", "detail", "tokens"),
    [
        ("gpt-6-astra", (1024, 1024), "high", 1229),
        ("gpt-6-astra", (2048, 2048), "high", 3000),
        ("gpt-6-astra", (4096, 512), "high", 2458),
        ("gpt-6-astra", (2048, 2048), None, 4916),
        ("gpt-6-astra", (2048, 2048), "low", 308),
        ("gpt-5.4", (2048, 2048), "low", 4916),
        ("gpt-5.4", (2048, 2048), "auto", 3000),
        ("gpt-5.5", (6000, 6000), "original", 12000),
        ("gpt-4.1-mini", (1024, 1024), None, 1659),
        ("gpt-4o", (1024, 1024), "high", 765),
        ("gpt-4o", (2048, 4096), "high", 1105),
        ("gpt-4o", (100, 100), "auto", 255),
        ("gpt-4o", (4096, 8192), "low", 85),
        ("gpt-4o", None, None, 1445),
        ("gpt-4o-mini", (512, 512), None, 8500),
        ("gpt-5.1", (1920, 1080), None, 910),
        ("o3", (512, 512), None, 225),
        ("claude-sonnet-4-6", (2000, 1500), None, 1564),
        ("claude-sonnet-4-6", (3840, 2160), None, 1560),
        ("claude-sonnet-4-6", (200, 200), "low", 64),
        ("claude-opus-4-7", (2000, 1500), None, 3888),
        ("claude-opus-4-7", (3840, 2160), None, 4784),
        ("gemini-2.5-flash", (384, 384), None, 258),
        ("gemini-2.5-flash", (960, 540), None, 6 * 258),
        ("gemini-3-pro", (960, 540), None, 1120),
        ("gemini-3-pro", None, "MEDIA_RESOLUTION_LOW", 280),
        ("gemini-3-pro", None, "media_resolution_medium", 560),
        ("gemini-3-pro", None, "MediaResolution.MEDIA_RESOLUTION_HIGH", 1120),
        ("gemini-3-pro", None, "MEDIA_RESOLUTION_UNSPECIFIED", 1120),
        ("gemini-3-pro", None, "ultra-high", 2240),
        ("gemini-3-pro", None, "mediaResolutionUltraHigh", 2240),
    ],
)
def test_an_image_costs_what_its_provider_says(model, size, detail, tokens):
    assert MODELS.find(model).image_tokens(size, detail) == tokens


@pytest.mark.parametrize(
    "name", ["gpt-4o", "gpt-5.2", "gpt-6", "claude-3-opus", "claude-opus-5", "gemini-2.5-pro", "?"]
)
def test_no_size_costs_more_than_an_unknown_one_and_turning_changes_nothing(name):
    model = MODELS.find(name) or MODELS.cautious
    rng = random.Random(2)
    sizes = [(1, 1), (1, 2**32 - 1), (2**32 - 1, 2**32 - 1)]
    sizes += [(int(2 ** rng.uniform(0, 15)), int(2 ** rng.uniform(0, 15))) for _ in range(500)]
    for detail in (None, "low", "high", "original"):
        most = model.image_tokens(None, detail)
        for size in sizes:
            assert 0 < model.image_tokens(size, detail) <= most, size
            assert model.image_tokens(size, detail) == model.image_tokens(size[::-1], detail)


def test_with_no_model_the_dearer_openai_rule_counts():
    assert MODELS.openai_default.image_tokens((64, 64), None) == 255
    assert MODELS.openai_default.image_tokens((1024, 1024), None) == 1229
