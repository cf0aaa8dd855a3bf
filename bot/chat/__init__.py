"""Turns a stored request into calls and answers: context, questions, clicks and bot commands."""
