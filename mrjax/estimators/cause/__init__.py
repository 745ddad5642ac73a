"""CAUSE: a causal effect told apart from a shared heritable factor (Morrison et al. 2020)."""
