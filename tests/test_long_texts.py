"""A very long text is counted, hashed and searched in slices, with the same outcome."""

import hashlib
import random

import pytest

from ctxsvc.adapters.models import tokenizers
from ctxsvc.history import handles
from ctxsvc.history.excerpts import Searchable
from ctxsvc.search.bm25 import TextIndex, query_terms
from tests.large_results import SHAPES


@pytest.mark.parametrize("name", ["o200k_base", "cl100k_base", tokenizers.QWEN])
def test_no_token_spans_a_seam(name, monkeypatch):
    words = [*"aZé7北ß٣ ,:\"'\n\r。，.-/_", "'s", "  ", "\u0301", "123", "The"]
    text = "".join(random.Random(0).choices(words, k=30_000))
    count = tokenizers._BundledEncoding(name).count
    whole = count(text)
    monkeypatch.setattr(tokenizers, "_SLICE", 100)
    monkeypatch.setattr(tokenizers, "_SEAM_REACH", 50)
    assert len(list(tokenizers._slices(text))) > 100
    assert count(text) == whole


def test_a_handle_is_of_the_whole_text():
    text = SHAPES["one emoji"](600_000)
    digest = hashlib.blake2b(text.encode(), digest_size=5).hexdigest()
    assert handles.of_text(text) == f"cut:{digest}"


def test_the_last_words_of_a_long_text_are_found():
    text = SHAPES["short lines"](600_000) + "The zebra is in the garden.\n"
    assert TextIndex(["a horse", text]).by_words(query_terms("zebra")).tolist() == [0, 1]
    found = Searchable(text)
    assert "zebra is in the garden" in found.excerpt("zebra", 2000, len)[0]
    assert found.excerpt("horse", 2000, len) is None
    assert found.nbytes < len(text) // 4


def test_an_index_for_one_query_gives_the_same_scores():
    texts = ["a cat sat on a very large mat", "cats", "the dog and the cat", "nothing"]
    terms = query_terms("cat dog")
    whole, narrow = TextIndex(texts), TextIndex(texts, only_for=terms)
    assert narrow.by_words(terms).tolist() == whole.by_words(terms).tolist()
    assert narrow.by_runs(terms).tolist() == whole.by_runs(terms).tolist()
