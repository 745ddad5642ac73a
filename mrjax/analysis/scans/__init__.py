"""Many exposures by many outcomes."""
