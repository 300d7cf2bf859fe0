"""Estimators and functions whose samples are the patches of images."""
