"""Matching, F1, average precision and their intervals. It needs no torch."""
