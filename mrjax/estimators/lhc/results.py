"""What LHC-MR returns."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from mrjax.core.checks import InputError
from mrjax.estimators.direction.decisions import Bidirectional
from mrjax.estimators.lhc.model import LhcParameters


class Jackknife(NamedTuple):
    """The details of one direction's estimate."""

    refits: Array  # (blocks,): the effect without each block
    jumps: Array  # how many of them form a cluster apart from the others
    evidence: Array  # the log-likelihood that the cause's own SNPs add; 10 are needed


class Optima(NamedTuple):
    """One entry for each start, best first."""

    parameters: LhcParameters
    relabelled: LhcParameters  # the same fit, with the confounder and one trait exchanged
    log_likelihood: Array  # NaN for those that repeat an earlier one
    relabelled_is_tied: Array
    starts: Array  # how many ended there
    converged: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class LhcFit(Bidirectional):
    """Both effects, in standard deviations of the traits, and the rest of the model; a pytree."""

    parameters: LhcParameters
    standard_errors: LhcParameters
    log_likelihood: Array
    found: Optima
    starts: LhcParameters
    wrapped_snps: Array  # with LD, those beyond `z_range`

    def parameter_table(self) -> pd.DataFrame:
        """Each parameter's estimate and jackknife standard error."""
        self._require_one("parameter_table")
        estimate, se = np.array(self.parameters), np.array(self.standard_errors)
        return pd.DataFrame({"parameter": LhcParameters._fields, "estimate": estimate, "se": se})

    def optima(self) -> pd.DataFrame:
        """Every distinct optimum, best first; the first row is the estimate.

        Where the confounder can change places with a trait at no cost in likelihood, an optimum has
        a second row, in which `labels` is "exchanged".
        """
        self._require_one("optima")
        found = jax.device_get(self.found)
        common = {name: getattr(found, name) for name in ("log_likelihood", "starts", "converged")}
        preferred = pd.DataFrame({"labels": "preferred"} | common | found.parameters._asdict())
        exchanged = pd.DataFrame({"labels": "exchanged"} | common | found.relabelled._asdict())
        table = pd.concat([preferred, exchanged[found.relabelled_is_tied]])
        table = table.dropna(subset="log_likelihood").sort_index(kind="stable")
        table.insert(0, "optimum", table.index + 1)
        return table.reset_index(drop=True)

    def _require_one(self, caller: str) -> None:
        if np.ndim(self.log_likelihood):
            raise InputError(f"{caller} takes one fit, not a batch.")
