"""Mendelian randomization on GWAS summary statistics, in JAX."""

import jax

from mrjax import simulate
from mrjax.analysis.bidirectional import bidirectional
from mrjax.analysis.cause_study import CauseStudy, cause_study
from mrjax.analysis.examples import example, example_files
from mrjax.analysis.fit import fit
from mrjax.analysis.fit_bidirectional import fit_bidirectional
from mrjax.analysis.graph import Graph, graph_cml
from mrjax.analysis.learning.learn import Learned, learn
from mrjax.analysis.lhc_study import LhcStudy, lhc_study
from mrjax.analysis.mv_fit import MV_METHODS, mv_fit
from mrjax.analysis.mv_study import MultiStudy, mv_study
from mrjax.analysis.performance import compare_methods
from mrjax.analysis.planning import SampleSize, power, sample_size
from mrjax.analysis.prior_curve import prior_curve
from mrjax.analysis.ranking import Ranking, rank_exposures
from mrjax.analysis.raps_checks import inside_test, raps_leave_one_out, raps_modes, raps_residuals
from mrjax.analysis.registry import LD_METHODS, METHODS
from mrjax.analysis.scans.matrices import TraitMatrix
from mrjax.analysis.scans.results import read_scan
from mrjax.analysis.scans.scan import scan
from mrjax.analysis.sensitivity.curve import sensitivity_curve
from mrjax.analysis.sensitivity.influence import influence
from mrjax.analysis.sensitivity.pleiotropy import smallest_pleiotropy
from mrjax.analysis.sensitivity.removals import fewest_removals
from mrjax.analysis.simulation import simulation_study
from mrjax.analysis.strata import strength_strata
from mrjax.analysis.study import Study, bidirectional_study, study
from mrjax.analysis.table_study import table_study
from mrjax.analysis.wrappers import leave_one_out, with_bootstrap, with_jackknife, with_perturbation
from mrjax.core.batching import batch
from mrjax.core.cache import enable_cache
from mrjax.core.checks import ExclusionWarning, InputError
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status
from mrjax.core.multi import MultiData, stack
from mrjax.core.multi_contract import OverlapWarning
from mrjax.core.resampling import perturb
from mrjax.core.sample import Sample
from mrjax.diagnostics.conditional import conditional_f, mv_influence, q_a
from mrjax.diagnostics.frequencies import compare_frequencies
from mrjax.diagnostics.heterogeneity import cochran_q, rucker_q, snp_influence
from mrjax.diagnostics.overlap import overlap_from_intercept, overlap_from_nulls
from mrjax.diagnostics.strength import strength
from mrjax.estimators.bayesian.direct import horse, horseshoe, laplace, spike_and_slab
from mrjax.estimators.bayesian.regression import bayesian_egger, pleiotropy_average
from mrjax.estimators.cause.cause import cause, cause_sensitivity
from mrjax.estimators.cause.nuisance import CauseNuisance, cause_nuisance
from mrjax.estimators.cause.result import Cause
from mrjax.estimators.cml import cml, cml_path
from mrjax.estimators.direction.correlations import to_correlations
from mrjax.estimators.direction.decisions import Bidirectional
from mrjax.estimators.direction.steiger import steiger, steiger_filter, steiger_per_snp
from mrjax.estimators.divw import divw
from mrjax.estimators.egger import egger
from mrjax.estimators.gsmr import gsmr
from mrjax.estimators.individual.matching import matched_tsls
from mrjax.estimators.individual.one_sample import tsls
from mrjax.estimators.individual.score import score_iv
from mrjax.estimators.individual.two_sample import late, two_sample_gmm, two_sample_tsls
from mrjax.estimators.ivw import ivw
from mrjax.estimators.lasso import lasso
from mrjax.estimators.lhc.fit import lhc_log_density, lhc_mr
from mrjax.estimators.lhc.local_ld import LocalLD
from mrjax.estimators.lhc.model import LhcParameters
from mrjax.estimators.lhc.results import LhcFit
from mrjax.estimators.median import penalised_median, simple_median, weighted_median
from mrjax.estimators.mixtures.conmix import conmix
from mrjax.estimators.mixtures.hetpen import hetpen
from mrjax.estimators.mixtures.mrmix import mrmix
from mrjax.estimators.mode import simple_mode, weighted_mode
from mrjax.estimators.multivariable.averaging.bma import ModelAverage, mv_bma, mv_bma_priors
from mrjax.estimators.multivariable.averaging.permutations import mv_bma_permutations
from mrjax.estimators.multivariable.cml import mv_cml
from mrjax.estimators.multivariable.median import mv_median
from mrjax.estimators.multivariable.presso import mv_presso
from mrjax.estimators.multivariable.profile import mv_gmm, mv_raps
from mrjax.estimators.multivariable.regression import mv_egger, mv_ivw, mv_lasso, mv_robust_ivw
from mrjax.estimators.own.m_estimation import likelihood_estimator, m_estimator
from mrjax.estimators.pivw import pivw
from mrjax.estimators.polygenic import polygenic_score
from mrjax.estimators.presso import presso
from mrjax.estimators.radial import radial_egger, radial_ivw
from mrjax.estimators.raps import aps, genome_wide_raps, profile_likelihood, raps
from mrjax.estimators.region.coloc import coloc
from mrjax.estimators.region.components import pc_gmm, pc_ivw
from mrjax.estimators.region.likelihood import ld_likelihood
from mrjax.estimators.region.stepwise import stepwise, stepwise_ivw
from mrjax.estimators.rivw import rivw
from mrjax.estimators.robust import robust_egger, robust_ivw
from mrjax.estimators.rucker import RuckerModel, rucker
from mrjax.estimators.simex import simex_egger
from mrjax.estimators.wald import wald_ratio
from mrjax.gwas.clumping import clump
from mrjax.gwas.fates import DataWarning
from mrjax.gwas.genome_wide import GenomeWide, harmonise_genome_wide
from mrjax.gwas.harmonised import read_harmonised
from mrjax.gwas.harmonising import harmonise
from mrjax.gwas.instruments import select_instruments
from mrjax.gwas.local_ld import measure_local_ld, read_local_ld
from mrjax.gwas.panel import Panel, ld_matrix
from mrjax.gwas.proxies import find_proxies
from mrjax.gwas.reading import Gwas, read_gwas
from mrjax.report import plots
from mrjax.report.cause_saving import save_cause_study
from mrjax.report.lhc_saving import save_lhc_study
from mrjax.report.mv_saving import save_mv_study
from mrjax.report.saving import save_study

__all__ = [
    "LD_METHODS",
    "METHODS",
    "MV_METHODS",
    "Bidirectional",
    "Cause",
    "CauseNuisance",
    "CauseStudy",
    "DataWarning",
    "Estimate",
    "ExclusionWarning",
    "GenomeWide",
    "Graph",
    "Gwas",
    "InputError",
    "Learned",
    "LhcFit",
    "LhcParameters",
    "LhcStudy",
    "LocalLD",
    "ModelAverage",
    "MultiData",
    "MultiStudy",
    "OverlapWarning",
    "Panel",
    "Ranking",
    "RuckerModel",
    "Sample",
    "SampleSize",
    "Status",
    "Study",
    "SummaryData",
    "TraitMatrix",
    "aps",
    "batch",
    "bayesian_egger",
    "bidirectional",
    "bidirectional_study",
    "cause",
    "cause_nuisance",
    "cause_sensitivity",
    "cause_study",
    "clump",
    "cml",
    "cml_path",
    "cochran_q",
    "coloc",
    "compare_frequencies",
    "compare_methods",
    "conditional_f",
    "conmix",
    "divw",
    "egger",
    "enable_cache",
    "estimator",
    "example",
    "example_files",
    "fewest_removals",
    "find_proxies",
    "fit",
    "fit_bidirectional",
    "genome_wide_raps",
    "graph_cml",
    "gsmr",
    "harmonise",
    "harmonise_genome_wide",
    "hetpen",
    "horse",
    "horseshoe",
    "influence",
    "inside_test",
    "ivw",
    "laplace",
    "lasso",
    "late",
    "ld_likelihood",
    "ld_matrix",
    "learn",
    "leave_one_out",
    "lhc_log_density",
    "lhc_mr",
    "lhc_study",
    "likelihood_estimator",
    "m_estimator",
    "matched_tsls",
    "measure_local_ld",
    "mrmix",
    "mv_bma",
    "mv_bma_permutations",
    "mv_bma_priors",
    "mv_cml",
    "mv_egger",
    "mv_fit",
    "mv_gmm",
    "mv_influence",
    "mv_ivw",
    "mv_lasso",
    "mv_median",
    "mv_presso",
    "mv_raps",
    "mv_robust_ivw",
    "mv_study",
    "overlap_from_intercept",
    "overlap_from_nulls",
    "pc_gmm",
    "pc_ivw",
    "penalised_median",
    "perturb",
    "pivw",
    "pleiotropy_average",
    "plots",
    "polygenic_score",
    "power",
    "presso",
    "prior_curve",
    "profile_likelihood",
    "q_a",
    "radial_egger",
    "radial_ivw",
    "rank_exposures",
    "raps",
    "raps_leave_one_out",
    "raps_modes",
    "raps_residuals",
    "read_gwas",
    "read_harmonised",
    "read_local_ld",
    "read_scan",
    "rivw",
    "robust_egger",
    "robust_ivw",
    "rucker",
    "rucker_q",
    "sample_size",
    "save_cause_study",
    "save_lhc_study",
    "save_mv_study",
    "save_study",
    "scan",
    "score_iv",
    "select_instruments",
    "sensitivity_curve",
    "simex_egger",
    "simple_median",
    "simple_mode",
    "simulate",
    "simulation_study",
    "smallest_pleiotropy",
    "snp_influence",
    "spike_and_slab",
    "stack",
    "steiger",
    "steiger_filter",
    "steiger_per_snp",
    "stepwise",
    "stepwise_ivw",
    "strength",
    "strength_strata",
    "study",
    "table_study",
    "to_correlations",
    "tsls",
    "two_sample_gmm",
    "two_sample_tsls",
    "wald_ratio",
    "weighted_median",
    "weighted_mode",
    "with_bootstrap",
    "with_jackknife",
    "with_perturbation",
]

jax.config.update("jax_enable_x64", True)
