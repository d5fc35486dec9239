"""The reference for reading a put's cards as columns: reading them one at a time."""

import ctxsvc
from ctxsvc.base import jsontext
from ctxsvc.memory.card import LEVELS
from ctxsvc.wire.cards import read_batches, read_card

_OPTIONAL = "access_count", "last_accessed", "dwell", "created_at", "pinned", "always"


def check_batches(request):
    expected = _one_at_a_time(request)
    try:
        found = [fields for batch in read_batches(request) for fields in _fields_of(batch)]
    except ctxsvc.InvalidArgument as error:
        found = str(error), error.field, error.row
    assert found == expected


def _one_at_a_time(request):
    found = []
    for row, sent in enumerate(request.cards):
        try:
            card = read_card(sent)
        except ctxsvc.InvalidArgument as error:
            return str(error.at("cards", row)), "cards", row
        given = {name: value for name in _OPTIONAL if (value := getattr(card, name)) is not None}
        stated = card.stated_at, list(card.sources)
        texts = card.id, card.text, card.title, card.summary
        found.append((*texts, card.level, card.metadata, card.replaced_by, given, stated))
    return found


def _fields_of(batch):
    for row, (*texts, level) in enumerate(zip(*batch[:5], strict=True)):
        columns = batch.given.items()
        given = {name: values[row].item() for name, (values, mask) in columns if mask[row]}
        time, sources = batch.provenance.get(row, (None, []))
        metadata = jsontext.loads(batch.metadata[row].encode() or b"null")
        yield *texts, LEVELS[level], metadata, batch.replaced_by[row], given, (time, list(sources))
