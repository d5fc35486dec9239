"""Indexing and scoring of texts, whatever they are the texts of."""
