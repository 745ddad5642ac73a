"""Tuning an estimator on simulated data, by gradients through its solver."""
