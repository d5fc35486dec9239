"""The outside world: formats, tokenizers, models, stores and files."""
