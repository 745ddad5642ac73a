"""Checks of the Bayesian estimators."""
