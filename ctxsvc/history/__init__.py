"""Which messages fit a token budget."""
