"""Carries one approved operation to its verdict: the writes, and then the checks on their result."""
