"""The Karhunen-Loève expansion of random processes and fields."""
