"""Which prompts go in whole, as an index entry or as a name."""
