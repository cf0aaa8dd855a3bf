"""The ways in which a controller makes objects of a repository's files."""
