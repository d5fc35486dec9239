"""A card file, read as `ctxsvc rank` reads it."""

from ctxsvc.batch import CardFile
from ctxsvc.batch.scored import joined


def read_cards(path, **options):
    """Every card in input order."""
    with CardFile(path, **options) as cards:
        return joined(list(cards.scores()))
