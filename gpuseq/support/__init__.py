"""Helpers that know nothing of sequences: argument checks, memory, safe files, progress and extras."""
