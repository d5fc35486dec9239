"""For each source of the block, the part that reaches stored resources."""
