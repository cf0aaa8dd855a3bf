"""Labelled requests, and scripted models that show what the checks earn without a real one."""
