"""Bayesian estimators."""
