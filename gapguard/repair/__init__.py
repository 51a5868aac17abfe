"""Writing what the audit mended into a copy of the dataset."""
