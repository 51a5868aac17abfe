"""Datasets: reading, writing, duplicates and the contract."""
