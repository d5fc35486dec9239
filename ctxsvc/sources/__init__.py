"""One budget across history, prompts and cards."""
