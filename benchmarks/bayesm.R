# Run one bayesm sampler on a prepared table, under its default priors.
#
#   Rscript bayesm.R FAMILY TABLE.csv DRAWS.csv ITERATIONS KEEP FIXED [SIGN ...]
#
# The table has the columns unit, y, x1, x2, ..., and perhaps task, and centred z1, z2, ...;
# or a column for each rating. FIXED is the dispersion of counts, or the cutpoints' curvature;
# nan leaves the cutpoints free.
# For choices, a SIGN of 1, -1 or 0 may follow for each x, and a column held may mark rows to keep
# out of the fit; their predicted chances then go to DRAWS.csv, in place of the draws.
# Each row of DRAWS.csv is one kept draw: the means and covariate effects, then the covariance
# matrices. The last line printed is the sampler's CPU time in seconds.
suppressMessages(library(bayesm))
args <- commandArgs(trailingOnly = TRUE)
table <- read.csv(args[2])
mcmc <- list(R = as.integer(args[4]), keep = as.integer(args[5]), nprint = 0)
set.seed(1)
held <- table[as.logical(table$held), ]
if (nrow(held)) table <- table[!table$held, ]
if (args[1] != "ratings") {
  units <- split(table, table$unit)
  predictors <- function(rows) as.matrix(rows[grep("^x", names(rows))])
  covariates <- as.matrix(table[match(names(units), table$unit), grep("^z", names(table)), drop = FALSE])
}

if (args[1] == "ratings") {
  data <- list(k = max(table), x = as.matrix(table))
  fixed <- if (args[6] != "nan") list(e = as.numeric(args[6]), doe = FALSE)
  time <- system.time(out <- rscaleUsage(data, Mcmc = c(mcmc, fixed)))
  draws <- cbind(unclass(out$mudraw), unclass(out$Sigmadraw), unclass(out$Lambdadraw))
} else if (args[1] == "choice") {
  size <- nrow(table) / nrow(unique(table[c("unit", "task")]))
  people <- lapply(units, function(rows) {
    list(y = (which(rows$y == 1) - 1) %% size + 1, X = predictors(rows))
  })
  data <- list(p = size, lgtdata = people)
  if (ncol(covariates)) data$Z <- covariates
  prior <- list(ncomp = 1)
  if (length(args) > 6) prior$SignRes <- as.numeric(args[-(1:6)])
  time <- system.time(out <- rhierMnlRwMixture(data, prior, mcmc))
  draws <- t(sapply(out$nmix$compdraw, function(draw) {
    c(draw[[1]]$mu, solve(tcrossprod(draw[[1]]$rooti)))
  }))
  if (ncol(covariates)) draws <- cbind(out$Deltadraw, draws)
  if (nrow(held)) {
    worths <- unclass(out$betadraw)[match(held$unit, names(units)), , ]
    draws <- rowMeans(sapply(tail(seq_len(nrow(draws)), nrow(draws) / 2), function(draw) {
      odds <- exp(rowSums(predictors(held) * worths[, , draw]))
      odds / ave(odds, held$task, FUN = sum)
    }))
  }
} else {
  data <- list(
    regdata = lapply(units, function(rows) list(y = rows$y, X = predictors(rows))),
    Z = cbind(1, covariates)
  )
  if (args[1] == "normal") {
    time <- system.time(out <- rhierLinearModel(data, Mcmc = mcmc))
  } else {
    time <- system.time(out <- rhierNegbinRw(data, Mcmc = c(mcmc, alpha = as.numeric(args[6]))))
  }
  draws <- cbind(unclass(out$Deltadraw), unclass(out$Vbetadraw))
}
write.table(draws, args[3], sep = ",", row.names = FALSE, col.names = FALSE)
cat("\n", time[["user.self"]] + time[["sys.self"]], "\n", sep = "")
