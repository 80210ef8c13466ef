"""What becomes of tiles."""
