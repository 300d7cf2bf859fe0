"""Bridges to other frameworks. Each loads its framework only when it is used."""
