# Times glm.fit and cv.glmnet on what arrays.py wrote: Rscript arrays.R FOLDER
suppressMessages(library(glmnet))
setwd(commandArgs(TRUE)[1])
samples <- read.csv("r-samples.csv")
matrix_in <- function(name) matrix(readBin(name, "double", file.size(name) / 4, size = 4), nrow(samples))
cpu_s <- function(times) times[["user.self"]] + times[["sys.self"]]

betas <- matrix_in("r-sampled.f32")
family <- binomial()
ranking <- system.time(z <- apply(betas, 2, function(beta) {
  fit <- glm.fit(cbind(1, beta, samples$age, samples$immune), samples$y, family = family)
  fit$coefficients[2] / sqrt(chol2inv(fit$R)[2, 2])
}))

pool <- matrix_in("r-pool.f32")
tuning <- system.time(
  found <- cv.glmnet(pool, samples$y, family = "binomial", alpha = 0.3, foldid = samples$fold, type.measure = "auc")
)
write(c(cpu_s(ranking), cpu_s(tuning)), "r-seconds.txt")
write(format(z, digits = 15), "r-z.txt")
write(format(found$cvm, digits = 15), "r-auc.txt")
