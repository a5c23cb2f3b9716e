"""Reading the files that users write: YAML documents, tables, JSON rows and datasets."""
