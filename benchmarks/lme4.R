# Print the wall seconds of lme4's point estimate:  Rscript lme4.R FORMULA TABLE.csv
suppressMessages(library(lme4))
args <- commandArgs(trailingOnly = TRUE)
table <- read.csv(args[2])
cat(system.time(lmer(as.formula(args[1]), table))[["elapsed"]], "\n")
