"""One module per corpus, each returning the same table of recordings."""
