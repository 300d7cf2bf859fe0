"""Estimators that treat an image as a matrix, and recognition on any reducer."""
