"""Scores and ranks files of cards that may be larger than memory, here or on a Dask cluster."""

from ctxsvc.batch.card_file import CardFile
from ctxsvc.batch.scored import ScoredCards

__all__ = ["CardFile", "ScoredCards"]
