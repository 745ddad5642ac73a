"""Data-generating models: pure functions of a key that return data and their true values."""

from collections.abc import Callable
from functools import partial

from mrjax.simulate.genome_wide import heritable_confounder
from mrjax.simulate.one_way import polygenic
from mrjax.simulate.replicate import Replicate, Truth, design
from mrjax.simulate.shared_factor import shared_factor
from mrjax.simulate.two_traits import bidirectional, bidirectional_individual

__all__ = [
    "DESIGNS",
    "Replicate",
    "Truth",
    "bidirectional",
    "bidirectional_individual",
    "design",
    "heritable_confounder",
    "polygenic",
    "shared_factor",
]

DESIGNS: dict[str, Callable[..., Replicate]] = {
    "polygenic": polygenic,
    "weak": partial(polygenic, heritability=0.004),
    "balanced": partial(polygenic, balanced=0.2),
    "directional": partial(polygenic, invalid_share=0.3, balanced=0.2, directional=0.5),
    "correlated": partial(polygenic, invalid_share=0.3, balanced=0.1, correlated=0.8),
    "outliers": partial(polygenic, outlier_share=0.05),
    "overlap": partial(polygenic, heritability=0.01, overlap=0.5),
    "ld": partial(polygenic, ld=0.7),
    "known_ld": partial(polygenic, ld=0.7, known_ld=True),
    "selection": partial(polygenic, snps=500, p_threshold=5e-8),
    "bidirectional": bidirectional,
    "bidirectional_individual": bidirectional_individual,
    "heritable_confounder": heritable_confounder,
}
