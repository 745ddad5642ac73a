# Individual-level IV in R; prints the seconds per data set.
# Usage: Rscript individual.R TASK TABLE CORES REPEATS
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[2])
sets <- split(table, table$set)

instruments <- function(d) as.matrix(d[startsWith(names(d), "z")])

# What mrjax returns: the estimate, its standard error, the first stage's F, and Sargan's test.
two_stage <- function(d) {
  z <- instruments(d)
  first <- lm(d$x ~ z)
  second <- lm(d$y ~ fitted(first))
  error <- d$y - cbind(1, d$x) %*% coef(second)
  se <- sd(error) / sqrt(sum(scale(fitted(first), scale = FALSE)^2))
  c(coef(second)[2], se, summary(first)$fstatistic[1], nrow(d) * summary(lm(error ~ z))$r.squared)
}
two_sample <- function(d) {
  half <- seq_len(nrow(d) / 2)
  z <- instruments(d)
  first <- lm(d$x[half] ~ z[half, ])
  second <- lm(d$y[-half] ~ z[-half, ])
  small <- coef(first)[-1]
  big <- coef(second)[-1]
  weighted <- cov(z[-half, ]) %*% small
  beta <- sum(weighted * big) / sum(weighted * small)
  optimal <- solve((vcov(second) + beta^2 * vcov(first))[-1, -1], small)
  c(sum(optimal * big), sqrt(sum(optimal * small))) / sum(optimal * small)
}

work <- switch(arguments[1], tsls = two_stage, two_sample_gmm = two_sample)
invisible(work(sets[[1]]))
cores <- min(as.integer(arguments[3]), length(sets))
each <- function(d) for (i in seq_len(as.integer(arguments[4]))) work(d)
shares <- split(sets, seq_along(sets) %% cores)
seconds <- system.time(parallel::mclapply(shares, lapply, each, mc.cores = cores))[["elapsed"]]
cat(seconds / length(sets) / as.integer(arguments[4]), "\n")
