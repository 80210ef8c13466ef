"""Exact neighbours: queries and candidates come in, and the nearest go out with their distances."""
