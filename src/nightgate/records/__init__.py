"""The shapes of evidence and results. Nothing here reads, writes or decides."""
