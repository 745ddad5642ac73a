"""Estimators made from a user's own score, likelihood or estimator."""
