"""Results as people read them, in a terminal or on a page."""
