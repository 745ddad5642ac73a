# Times one R package on data written by the Python side, and prints the seconds per repeat.
# Usage: Rscript peers.R TASK TABLE THREADS REPEATS
# TwoSampleMR is called with `::`, because attaching it goes online.
arguments <- commandArgs(trailingOnly = TRUE)
task <- arguments[1]
table <- read.csv(arguments[2])
threads <- as.integer(arguments[3])
repeats <- as.integer(arguments[4])

if (task == "process") {
  table[c("id.exposure", "exposure", "id.outcome", "outcome", "mr_keep")] <- list("x", "x", "y", "y", TRUE)
  print(TwoSampleMR::mr(table))
  quit()
}

sets <- split(table, table$set)
by_set <- function(column) do.call(rbind, lapply(sets, `[[`, column))
grid <- function(methods, draws) {
  columns <- lapply(c("beta.exposure", "beta.outcome", "se.exposure", "se.outcome"), by_set)
  settings <- list(methods = methods, nboot = draws, seed = 1, threads = threads)
  function() do.call(fastMR::fast_mr_grid, c(columns, settings))
}
work <- switch(task,
  cml = function() with(table, MRcML::mr_cML_DP(
    beta.exposure, beta.outcome, se.exposure, se.outcome, num_pert = 200, n = n[1]
  )),
  raps = function() for (set in sets) with(set, suppressWarnings(mr.raps::mr.raps.mle(
    beta.exposure, beta.outcome, se.exposure, se.outcome, TRUE, "huber"
  ))),
  bidirectional = function() for (set in sets) {
    functions <- c(BiDirectCausal::BiDirMRcML, BiDirectCausal::BiDirCDcML, BiDirectCausal::BiDirCDMethod)
    for (f in functions) with(set, f(beta.exposure, beta.outcome, se.exposure, se.outcome, n[1], n[1], 0.05 / 35))
  },
  weighted_median = grid("weighted_median", 1000),
  weighted_mode = grid("weighted_mode", 1000),
  five_methods = grid(c("ivw", "egger", "weighted_median", "simple_mode", "weighted_mode"), 1000),
  ivw_egger = grid(c("ivw", "egger"), 0)
)
if (task == "bidirectional") for (needed in c("MRcML", "MRCD")) library(needed, character.only = TRUE)
invisible(loadNamespace(switch(task, cml = "MRcML", raps = "mr.raps", bidirectional = "BiDirectCausal", "fastMR")))
seconds <- replicate(repeats, system.time(work())[["elapsed"]])
cat("\n", median(seconds), "\n")
