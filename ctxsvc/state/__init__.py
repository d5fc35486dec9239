"""Sessions, card collections and libraries: resident arrays over a store."""
