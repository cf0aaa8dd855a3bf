"""Recall, false masks and speed of the redactor."""
