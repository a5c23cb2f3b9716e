"""Other tools' per-case scores, as ordinary stored runs."""
