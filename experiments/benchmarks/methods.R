# Times each task whose package is installed, and prints its name and its seconds for one call:
# Inf if that passes LIMIT seconds, and NaN if the package stops with an error.
# Usage: Rscript methods.R TABLE THREADS LIMIT TASK:PACKAGE...
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
threads <- as.integer(arguments[2])
limit <- as.numeric(arguments[3])
table[c("id.exposure", "exposure", "id.outcome", "outcome", "mr_keep")] <- list("x", "x", "y", "y", TRUE)
bx <- table$beta.exposure
sx <- table$se.exposure
by <- table$beta.outcome
sy <- table$se.outcome
n <- table$n[1]
delayedAssign("input", MendelianRandomization::mr_input(bx, sx, by, sy))
delayedAssign("radial", RadialMR::format_radial(bx, by, sx, sy, table$SNP))
delayedAssign("unlinked", `dimnames<-`(diag(nrow(table)), list(table$SNP, table$SNP)))

fast <- function(method) {
  rows <- lapply(list(bx, by, sx, sy), t)
  settings <- list(methods = method, nboot = 1000, seed = 1, threads = threads)
  function() do.call(fastMR::fast_mr_grid, c(rows, settings))
}
tasks <- list(
  ivw = function() TwoSampleMR::mr_ivw(bx, by, sx, sy),
  egger = function() TwoSampleMR::mr_egger_regression(bx, by, sx, sy),
  simple_median = fast("simple_median"),
  weighted_median = fast("weighted_median"),
  penalised_median = fast("penalised_weighted_median"),
  simple_mode = fast("simple_mode"),
  weighted_mode = fast("weighted_mode"),
  divw = function() MendelianRandomization::mr_divw(input),
  conmix = function() MendelianRandomization::mr_conmix(input),
  hetpen = function() MendelianRandomization::mr_hetpen(input),
  lasso = function() MendelianRandomization::mr_lasso(input),
  mrmix = function() MRMix::MRMix(bx, by, sx, sy),
  profile_likelihood = function() mr.raps::mr.raps.simple(bx, by, sx, sy),
  aps = function() mr.raps::mr.raps.overdispersed(bx, by, sx, sy),
  raps = function() mr.raps::mr.raps.mle(bx, by, sx, sy, TRUE, "huber"),
  genome_wide_raps = function() mr.raps::mr.raps(table, diagnostics = FALSE, shrinkage = TRUE),
  rivw = function() MR.Rerand::RIVW(bx, by, sx, sy),
  cml = function() MRcML::mr_cML_DP(bx, by, sx, sy, num_pert = 200, n = n),
  gsmr = function() gsmr2::gsmr(
    bx, sx, 2 * pnorm(-abs(bx / sx)), by, sy, 2 * pnorm(-abs(by / sy)), unlinked, table$SNP, 500,
    gwas_thresh = 1, nsnps_thresh = 3
  ),
  radial_ivw = function() RadialMR::ivw_radial(radial, 0.05, 3, 1e-5, FALSE),
  presso = function() MRPRESSO::mr_presso(
    "beta.outcome", "beta.exposure", "se.outcome", "se.exposure", table, TRUE, TRUE, seed = 1
  ),
  radial_egger = function() RadialMR::egger_radial(radial, 0.05, 3, FALSE),
  simex_egger = function() {
    naive <- lm(y ~ x, data.frame(x = abs(bx), y = sign(bx) * by), weights = sy^-2, x = TRUE)
    simex::simex(naive, "x", sx, B = 1000, asymptotic = FALSE)
  },
  rucker = function() TwoSampleMR::mr_rucker(table),
  influence = function() cooks.distance(lm(by ~ 0 + bx, weights = sy^-2)),
  robust_ivw = function() MendelianRandomization::mr_ivw(input, robust = TRUE),
  robust_egger = function() MendelianRandomization::mr_egger(input, robust = TRUE),
  penalised_ivw = function() MendelianRandomization::mr_ivw(input, penalized = TRUE),
  penalised_egger = function() MendelianRandomization::mr_egger(input, penalized = TRUE),
  pivw = function() MendelianRandomization::mr_pivw(input, Boot.Fieller = FALSE),
  fieller = function() MendelianRandomization::mr_pivw(input)
)

seconds <- function(work, calls) {
  system.time(suppressMessages(suppressWarnings(for (call in seq_len(calls)) work())))[["elapsed"]] / calls
}
measure <- function(work) {
  time <- seconds(work, 1)
  # A quick task is warmed up, then repeated for a fifth of a second.
  if (time < 0.5) for (round in 1:2) time <- seconds(work, ceiling(0.1 * round / max(time, 1e-4)))
  time
}
for (task in strsplit(arguments[-(1:3)], ":")) {
  if (!requireNamespace(task[2], quietly = TRUE)) next
  child <- parallel::mcparallel(measure(tasks[[task[1]]]), silent = TRUE)
  deadline <- Sys.time() + limit
  time <- NULL
  while (is.null(time) && Sys.time() < deadline) time <- parallel::mccollect(child, FALSE, 0.1)[[1]]
  if (is.null(time)) tools::pskill(child$pid, tools::SIGKILL)
  cat(task[1], if (is.null(time)) Inf else if (is.numeric(time)) time else NaN, "\n")
}
