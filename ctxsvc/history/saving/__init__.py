"""A smaller bill with no budget: results are rewritten as they arrive, and later cut."""
