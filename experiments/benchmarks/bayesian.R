# Prints MR-Horse's estimate for one data set, and then the seconds that it took.
# Usage: Rscript bayesian.R TABLE MR_HORSE_R
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(source(arguments[2]))
table <- read.csv(arguments[1])
input <- with(table, data.frame(
  betaX = beta.exposure, betaXse = se.exposure, betaY = beta.outcome, betaYse = se.outcome
))
set.seed(0)
seconds <- system.time(invisible(capture.output(fit <- mr_horse(input))))[["elapsed"]]
print(fit$MR_Estimate)
cat("\n", seconds, "\n")
