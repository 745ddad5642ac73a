"""What each method assumes, in a line."""

_MAJORITY = "Valid SNPs hold over half of the weight."
_PLURALITY = "The largest group of SNPs with one ratio is valid."
_NO_CONFOUNDER = "Direct effects average 0 and are unrelated to instrument strength"
_ONE_WAY = "Causation runs one way, no SNP is pleiotropic, and both traits are measured as well."

ASSUMPTIONS = {
    "ivw": f"{_NO_CONFOUNDER}; instruments are strong.",
    "divw": f"{_NO_CONFOUNDER}; instruments may be weak.",
    "egger": "Direct effects are unrelated to instrument strength (InSIDE); any mean is allowed.",
    "pivw": f"{_NO_CONFOUNDER}; instruments may be very weak.",
    "radial_ivw": f"{_NO_CONFOUNDER}; the weights allow for error in the exposure effects.",
    "radial_egger": "InSIDE holds for effects measured in the outcome's standard errors.",
    "simex_egger": "InSIDE holds; moderate error in the exposure effects is corrected.",
    "rucker": "InSIDE holds. Heterogeneity tests choose between IVW and MR-Egger.",
    "robust_ivw": f"{_NO_CONFOUNDER}, but for a minority of outliers.",
    "robust_egger": "InSIDE holds, but for a minority of outliers.",
    "presso": "Most SNPs are valid, and the others stand out one by one.",
    "simple_median": "Over half of the SNPs are valid.",
    "weighted_median": _MAJORITY,
    "penalised_median": f"{_MAJORITY} Outlying SNPs get less weight.",
    "simple_mode": _PLURALITY,
    "weighted_mode": "The group of SNPs with one ratio and the most weight is valid.",
    "mrmix": f"{_PLURALITY} The others have normal residuals. It needs about 50 SNPs.",
    "conmix": f"{_PLURALITY} The others have ratios spread about 0.",
    "hetpen": _PLURALITY,
    "bayesian_egger": "InSIDE holds, and the mean direct effect is as small as its prior says.",
    "pleiotropy_average": "InSIDE holds. Direct effects are absent, or normal with any small mean.",
    "laplace": f"{_NO_CONFOUNDER}; their tails are exponential.",
    "spike_and_slab": "Many SNPs are valid. The others have normal direct effects that average 0.",
    "horseshoe": "Many direct effects are near 0. The others are unrelated to instrument strength.",
    "horse": "Many direct effects are near 0. The others may act through a confounder.",
    "polygenic_score": "The count of exposure-raising alleles is a valid instrument.",
    "profile_likelihood": "Every SNP is valid; instruments may be weak.",
    "aps": f"{_NO_CONFOUNDER}, and are normal.",
    "raps": f"{_NO_CONFOUNDER}, but for a few outliers.",
    "genome_wide_raps": f"{_NO_CONFOUNDER}, but for a few outliers; a third GWAS chose the SNPs.",
    "rivw": f"{_NO_CONFOUNDER}; exposure p-values neither chose nor clumped the SNPs.",
    "cml": f"{_PLURALITY} The others may act through a confounder.",
    "gsmr": "Pleiotropy is confined to outliers that HEIDI detects; instruments are strong.",
    "ld_likelihood": "Every SNP is valid; instruments may be weak.",
    "pc_ivw": f"{_NO_CONFOUNDER}; the region's principal components are strong.",
    "pc_gmm": f"{_NO_CONFOUNDER}; the components' own errors are allowed for.",
    "stepwise_ivw": f"{_NO_CONFOUNDER}, for each of the region's distinct signals.",
    "lasso": "Most SNPs are valid and strong. The interval ignores the choice of valid SNPs.",
    "mr_cml": f"{_PLURALITY} The others may act through a confounder.",
    "cd_cml": f"{_PLURALITY} A causal slope between correlations lies within ±1.",
    "cd_ratio": "Every SNP is valid. A causal slope between correlations lies within ±1.",
    "cd_egger": "InSIDE holds. A causal slope between correlations lies within ±1.",
    "lhc_mr": "Direct effects are 0 or normal, and outweigh those of the one heritable confounder.",
    "steiger": _ONE_WAY,
    "steiger_mv": "Causation runs one way, and most SNPs point that way.",
    "steiger_prop": _ONE_WAY,
}
ASSUMPTIONS |= {
    f"mv_{name}": ASSUMPTIONS[name]
    for name in ("ivw", "robust_ivw", "egger", "lasso", "presso", "raps")
}
ASSUMPTIONS |= {
    "mv_median": "Valid SNPs hold most of the weight for each exposure.",
    "mv_gmm": ASSUMPTIONS["divw"],
    "mv_cml": "The largest group of SNPs that one set of effects fits is valid.",
}
