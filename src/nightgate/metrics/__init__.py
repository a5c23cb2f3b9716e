"""Evidence in, metrics out: how each case is counted, and which method bounds what."""
