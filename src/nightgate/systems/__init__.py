"""The systems under test: HTTP services and Python callables."""
