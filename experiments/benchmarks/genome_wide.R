# Times one peer on each data set of a table, and prints the mean seconds for one.
# Usage: Rscript genome_wide.R GRAPPLE|MR.Rerand TABLE
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[2])
sets <- split(table, table$set)
invisible(loadNamespace(arguments[1]))

fit <- switch(arguments[1],
  GRAPPLE = function(set) GRAPPLE::grappleRobustEst(
    with(set, data.frame(
      SNP,
      gamma_exp1 = beta.exposure, se_exp1 = se.exposure, gamma_out1 = beta.outcome, se_out1 = se.outcome
    )),
    cor.mat = matrix(c(1, 0.3, 0.3, 1), 2), diagnosis = FALSE, plot.it = FALSE
  ),
  MR.Rerand = function(set) MR.Rerand::RIVW(set$beta.exposure, set$beta.outcome, set$se.exposure, set$se.outcome)
)
set.seed(1)
if (arguments[1] == "MR.Rerand") { # so brief that it needs warming up, and repeats
  for (set in sets) fit(set)
  sets <- rep(sets, 30)
}
seconds <- system.time(for (set in sets) suppressWarnings(fit(set)))[["elapsed"]]
cat("\n", seconds / length(sets), "\n")
