"""Event tables: rows of id, time and item come in, from files or frames, and `Sequences` go out."""
