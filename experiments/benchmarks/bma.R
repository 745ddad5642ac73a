# Prints the seconds that demo_AMD takes for 1,000 steps of its search.
# Usage: Rscript bma.R TABLE CLONE
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
for (script in c("summary_mvMR_SSS.R", "summary_mvMR_BF.R")) {
  suppressMessages(source(file.path(arguments[2], script)))
}
bx <- as.matrix(table[startsWith(names(table), "beta.exposure")]) / table$se.outcome
by <- as.matrix(table$beta.outcome / table$se.outcome)
input <- new("mvMRInput", betaX = bx, betaY = by, exposure = colnames(bx))
set.seed(1)
seconds <- system.time(summarymvMR_SSS(input, kmax = 12, max_iter = 1000, prior_prob = 0.1))
cat("\n", seconds[["elapsed"]], "\n")
