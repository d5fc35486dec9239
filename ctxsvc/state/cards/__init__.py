"""Stored collections of memory cards."""
