"""The measures that clinicians know, from Praat itself. No torch."""
