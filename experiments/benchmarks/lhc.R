# Rscript lhc.R SNPS.csv POINTS.csv EVALUATIONS [BINS]
# With 0 evaluations, prints lhcMR's objective at each point. Otherwise it searches from the first
# point as lhcMR's second step does, and prints the end, the evaluations and then the seconds.
# LHCMR_SOURCE may name a checkout of lhcMR, whose likelihood needs none of its dependencies.
arguments <- commandArgs(TRUE)
snps <- read.csv(arguments[1])
points <- read.csv(arguments[2])
evaluations <- as.integer(arguments[3])
bins <- if (length(arguments) > 3) as.integer(arguments[4]) else 10

checkout <- Sys.getenv("LHCMR_SOURCE")
likelihood <- if (nzchar(checkout)) {
  source(file.path(checkout, "R", "pairTrait_twoStep_likelihood.R"))$value
} else {
  lhcMR:::pairTrait_twoStep_likelihood
}

searched <- c(
  "exposure_heritability", "outcome_heritability", "confounder_on_exposure",
  "confounder_on_outcome", "forward", "reverse", "cross_intercept"
)
objective <- function(theta, point) {
  likelihood(
    unname(theta), cbind(snps$bx, snps$by), snps$tagged / 5000, snps$sd, snps$weight, 5000,
    pi_U = point$confounder_share, pi_X = point$exposure_share, pi_Y = point$outcome_share,
    i_X = point$exposure_intercept, i_Y = point$outcome_intercept,
    nX = snps$nx[1], nY = snps$ny[1], bn = 128, bins = bins
  )
}

if (evaluations == 0) {
  values <- sapply(seq_len(nrow(points)), function(i) objective(unlist(points[i, searched]), points[i, ]))
  cat(format(values, digits = 15), "\n")
} else {
  control <- list(maxit = evaluations, parscale = rep(0.1, 7))
  time <- system.time(
    fit <- optim(unlist(points[1, searched]), objective, point = points[1, ], control = control)
  )
  cat(fit$par, fit$counts[1], time[["elapsed"]], "\n")
}
