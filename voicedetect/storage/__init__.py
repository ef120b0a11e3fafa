"""Whole writes, digests, spreadsheet-safe tables and the cache."""
