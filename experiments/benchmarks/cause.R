# Runs cause on a table, and writes its results and times as JSON.
# Usage: Rscript cause.R TABLE OUTPUT
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
data <- cause::new_cause_data(with(table, data.frame(
  snp = SNP, A1 = "A", A2 = "G",
  beta_hat_1 = beta.exposure, seb1 = se.exposure, beta_hat_2 = beta.outcome, seb2 = se.outcome
)))
set.seed(1)
first <- system.time(nuisance <- suppressWarnings(cause::est_cause_params(data, data$snp)))
second <- system.time(fit <- cause::cause(data, nuisance, pval_thresh = 1e-3, force = TRUE))

quantiles <- function(model) lapply(model$marge_post, function(cells) {
  with(cells, cause:::step_quantile(c(0.025, 0.5, 0.975), begin, end, post))
})
jsonlite::write_json(list(
  package = paste("cause", packageVersion("cause")),
  nuisance = with(nuisance$mix_grid, list(sd_exposure = S1, sd_outcome = S2, weights = pi, overlap = nuisance$rho)),
  n_snps = nrow(fit$data),
  prior_sd = fit$sigma_g,
  quantiles = c(quantiles(fit$sharing), quantiles(fit$causal)), # eta, q; theta, eta, q
  delta_elpd = fit$elpd$delta_elpd,
  z = fit$elpd$z,
  seconds = c(first[["elapsed"]], second[["elapsed"]])
), arguments[2], auto_unbox = TRUE, digits = 10)
