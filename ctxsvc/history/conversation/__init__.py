"""A history as it was read: entries, links, repairs and the search index."""
