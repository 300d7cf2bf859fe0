"""Estimators whose samples are the rows of a table."""
