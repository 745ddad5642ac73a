"""LHC-MR: causal effects in both directions beside a latent heritable confounder."""
