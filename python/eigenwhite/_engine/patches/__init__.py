"""Patches: where they lie, which are used, and the identities that spare most of the work."""
