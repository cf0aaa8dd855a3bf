"""Previews, verdicts and news as replies. No I/O."""
