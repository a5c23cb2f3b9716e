"""The API, which commands and the pages' forms both call, and the pages."""
