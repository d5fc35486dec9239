"""Outside models: facts about them, their tokenizers, embedders and summarizers."""
