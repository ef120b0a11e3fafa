"""Fetches the public corpora, and keeps only the speech that is used."""
