# Prints the seconds for one call of a task on each table: NaN if the package stops with an error,
# and Inf from the first table on which it passes LIMIT seconds.
# Usage: Rscript methods.R TASK PACKAGE THREADS LIMIT TABLE...
arguments <- commandArgs(trailingOnly = TRUE)
task <- arguments[1]
invisible(suppressMessages(loadNamespace(arguments[2])))
threads <- as.integer(arguments[3])
limit <- as.numeric(arguments[4])

# The task as a function of no arguments. Its input is built beforehand.
prepare <- function(table) {
  table[c("id.exposure", "exposure", "id.outcome", "outcome", "mr_keep")] <- list("x", "x", "y", "y", TRUE)
  table$SNP <- paste0("s", seq_len(nrow(table)))
  effects <- names(table)[startsWith(names(table), "beta.exposure")]
  errors <- sub("beta", "se", effects)
  bx <- drop(as.matrix(table[effects]))
  sx <- drop(as.matrix(table[errors]))
  by <- table$beta.outcome
  sy <- table$se.outcome
  n <- table[1, startsWith(names(table), "samplesize")][[1]]
  ld <- function(link) `dimnames<-`(toeplitz(round(link^(seq_along(by) - 1), 12)), list(table$SNP, table$SNP))

  bound <- function(method, ...) {
    inputs <- list(...)
    function() do.call(method, inputs)
  }
  of <- function(name) getExportedValue(arguments[2], name)
  plain <- function(export, ...) bound(of(export), bx, by, sx, sy, ...)
  single <- function(export, ...) bound(of(export), of("mr_input")(bx, sx, by, sy), ...)
  linked <- function(export, ...) bound(of(export), of("mr_input")(bx, sx, by, sy, ld(0.25)), ...)
  several <- function(export, ...) bound(of(export), of("mr_mvinput")(bx, sx, by, sy), ...)
  radial <- function(export, ...) bound(of(export), of("format_radial")(bx, by, sx, sy, table$SNP), 0.05, 3, ...)
  fast <- function(method) bound(
    of("fast_mr_grid"), t(bx), t(by), t(sx), t(sy),
    methods = method, nboot = 1000, seed = 1, threads = threads
  )
  gsmr <- function(link) bound(
    of("gsmr"), bx, sx, 2 * pnorm(-abs(bx / sx)), by, sy, 2 * pnorm(-abs(by / sy)), ld(link), table$SNP, 500,
    gwas_thresh = 1, nsnps_thresh = 3, ld_r2_thresh = 0.1
  )
  switch(task,
    ivw = plain("mr_ivw"),
    egger = plain("mr_egger_regression"),
    simple_median = ,
    weighted_median = ,
    simple_mode = ,
    weighted_mode = fast(task),
    penalised_median = fast("penalised_weighted_median"),
    divw = single("mr_divw"),
    conmix = single("mr_conmix"),
    hetpen = single("mr_hetpen"),
    lasso = single("mr_lasso"),
    robust_ivw = single("mr_ivw", robust = TRUE),
    robust_egger = single("mr_egger", robust = TRUE),
    penalised_ivw = single("mr_ivw", penalized = TRUE),
    penalised_egger = single("mr_egger", penalized = TRUE),
    pivw = single("mr_pivw", Boot.Fieller = FALSE),
    fieller = single("mr_pivw"),
    mrmix = plain("MRMix"),
    profile_likelihood = plain("mr.raps.simple"),
    aps = plain("mr.raps.overdispersed"),
    raps = plain("mr.raps.mle", TRUE, "huber"),
    genome_wide_raps = bound(of("mr.raps"), table, diagnostics = FALSE, shrinkage = TRUE),
    rivw = plain("RIVW"),
    cml = plain("mr_cML_DP", num_pert = 200, n = n),
    gsmr = gsmr(0),
    radial_ivw = radial("ivw_radial", 1e-5, FALSE),
    radial_egger = radial("egger_radial", FALSE),
    presso = ,
    mv_presso = bound(of("mr_presso"), "beta.outcome", effects, "se.outcome", errors, table, TRUE, TRUE, seed = 1),
    simex_egger = function() {
      weight <<- sy^-2 # simex refits the model where it sees only global names
      naive <- lm(y ~ x, data.frame(x = abs(bx), y = sign(bx) * by), weights = weight, x = TRUE)
      simex::simex(naive, "x", sx, B = 1000, asymptotic = FALSE)
    },
    rucker = bound(of("mr_rucker"), table),
    influence = function() cooks.distance(lm(by ~ 0 + bx, weights = sy^-2)),
    coloc = bound(
      of("coloc.abf"),
      list(beta = bx, varbeta = sx^2, snp = table$SNP, type = "quant", sdY = 1),
      list(beta = by, varbeta = sy^2, snp = table$SNP, type = "cc")
    ),
    `ivw+ld` = linked("mr_ivw"),
    `egger+ld` = linked("mr_egger"),
    `gsmr+ld` = gsmr(0.25),
    ld_likelihood = linked("mr_maxlik"),
    pc_gmm = linked("mr_pcgmm", nx = n, ny = n),
    mv_ivw = several("mr_mvivw"),
    mv_robust_ivw = several("mr_mvivw", robust = TRUE),
    mv_egger = several("mr_mvegger"),
    mv_median = several("mr_mvmedian", iterations = 1000),
    mv_lasso = several("mr_mvlasso"),
    mv_gmm = several("mr_mvgmm", nx = n, ny = n),
    mv_cml = several("mr_mvcML", n = n, num_pert = 200),
    mv_raps = bound(
      of("grappleRobustEst"),
      data.frame(SNP = table$SNP, gamma_exp = unname(bx), se_exp = unname(sx), gamma_out1 = by, se_out1 = sy),
      loss.function = "huber", diagnosis = FALSE, plot.it = FALSE
    )
  )
}

seconds <- function(work, calls) {
  start <- Sys.time()
  capture.output(suppressMessages(suppressWarnings(for (call in seq_len(calls)) work())))
  as.numeric(Sys.time() - start, units = "secs") / calls
}
in_child <- function(expression, limit) {
  child <- parallel::mcparallel(expression, silent = TRUE)
  deadline <- Sys.time() + limit
  time <- NULL
  while (is.null(time) && Sys.time() < deadline) time <- parallel::mccollect(child, FALSE, 0.05)[[1]]
  if (is.null(time)) tools::pskill(child$pid, tools::SIGKILL)
  if (is.null(time)) Inf else if (is.numeric(time)) time else NaN
}
# Warmed up, then the best of three runs, each of about a tenth of a second.
repeated <- function(work) {
  calls <- ceiling(0.1 / min(replicate(3, seconds(work, 1))))
  min(replicate(3, seconds(work, calls)))
}
time <- 0
for (path in arguments[-(1:4)]) {
  if (!is.infinite(time)) {
    work <- prepare(read.csv(path))
    time <- in_child(seconds(work, 1), limit)
  }
  if (is.finite(time) && time < 0.4) time <- in_child(repeated(work), Inf)
  cat(time, "\n")
}
