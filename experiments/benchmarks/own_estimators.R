# Usage: Rscript own_estimators.R leave|boot TABLE. Prints the seconds of one warm run.
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv(arguments[2])
d$exposure <- d$id.exposure <- "x"
d$outcome <- d$id.outcome <- "y"
d$mr_keep <- TRUE
d$samplesize.outcome <- d$n

run <- switch(arguments[1],
  leave = function(draws) TwoSampleMR::mr_leaveoneout(d),
  boot = function(draws) {
    mr.raps::mr.raps.mle(d$beta.exposure, d$beta.outcome, d$se.exposure, d$se.outcome,
      over.dispersion = FALSE, loss.function = "huber", se.method = "bootstrap", B = draws,
      suppress.warning = TRUE
    )
  }
)
invisible(run(10))
cat("\n", system.time(run(1000))[["elapsed"]], "\n")
