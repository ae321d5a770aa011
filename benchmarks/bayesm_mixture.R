# Run one chain of bayesm's hierarchical logit with a mixture population, under its default priors.
#
#   Rscript bayesm_mixture.R TABLE.csv FOLDER COMPONENTS ITERATIONS KEEP SEED
#
# The table is as for bayesm.R, and COMPONENTS is 0 for a Dirichlet process. In FOLDER,
# components.csv gets a row for each kept draw and component (draw, weight, means, covariances), and
# units.csv a row for each kept draw (the means and covariances across the units). For a Dirichlet
# process bayesm keeps one component a draw, that of a new unit. The last line printed is the
# sampler's CPU time in seconds.
suppressMessages(library(bayesm))
args <- commandArgs(trailingOnly = TRUE)
numbers <- as.integer(args[3:6])
table <- read.csv(args[1])
size <- nrow(table) / nrow(unique(table[c("unit", "task")]))
people <- lapply(split(table, table$unit), function(rows) {
  list(y = (which(rows$y == 1) - 1) %% size + 1, X = as.matrix(rows[grep("^x", names(rows))]))
})
data <- list(p = size, lgtdata = people)
mcmc <- list(R = numbers[2], keep = numbers[3], nprint = 0)
set.seed(numbers[4])
time <- system.time(out <- if (numbers[1]) {
  rhierMnlRwMixture(data, list(ncomp = numbers[1]), mcmc)
} else {
  rhierMnlDP(data, Mcmc = mcmc)
})

save <- function(rows, name) {
  write.table(rows, file.path(args[2], name), sep = ",", row.names = FALSE, col.names = FALSE)
}
weights <- as.matrix(out$nmix$probdraw)
save(do.call(rbind, lapply(seq_along(out$nmix$compdraw), function(draw) {
  parts <- sapply(out$nmix$compdraw[[draw]], function(own) c(own$mu, solve(tcrossprod(own$rooti))))
  cbind(draw, weights[draw, ], t(parts))
})), "components.csv")
save(t(apply(unclass(out$betadraw), 3, function(own) c(colMeans(own), cov(own)))), "units.csv")
cat("\n", time[["user.self"]] + time[["sys.self"]], "\n", sep = "")
