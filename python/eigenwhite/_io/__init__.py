"""Model files and image files."""
