"""Decides what a language model sees."""
