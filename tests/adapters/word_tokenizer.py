"""A tiny tokenizer.json: a token for each word or mark, saved with truncation and padding on."""

import json


def write_word_tokenizer(path):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    padding = {"direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "?"}
    document = {
        "version": "1.0",
        "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0},
        "padding": {"strategy": {"Fixed": 8}, "pad_to_multiple_of": None, **padding},
        "added_tokens": [{"id": 2, "content": "<s>", "special": True, **flags}],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": {"?": 0, "a": 1, "<s>": 2}, "unk_token": "?"},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path
