# Times party::mob on the fits that panel.py lists: Rscript panel.R FOLDER
suppressMessages(library(party))
folder <- commandArgs(trailingOnly = TRUE)[1]
cohort <- read.csv(file.path(folder, "cohort.csv"))
fits <- read.csv(file.path(folder, "fits.csv"), colClasses = "character")

cuts <- function(node) {
  if (node$terminal) return("leaf")
  paste(node$psplit$variableName, node$psplit$splitpoint, cuts(node$left), cuts(node$right))
}

fit <- function(index) {
  training <- cohort[as.integer(strsplit(fits$rows[index], " ")[[1]]), ]
  formula <- as.formula(paste("y ~", fits$markers[index], "|", fits$markers[index]))
  started <- proc.time()
  tree <- suppressWarnings(mob(formula, data = training, model = glinearModel, family = binomial()))
  used <- proc.time() - started
  data.frame(cpu_s = used[["user.self"]] + used[["sys.self"]], cuts = cuts(tree@tree))
}

invisible(fit(1))  # loads and compiles what the timed fits use
write.csv(do.call(rbind, lapply(seq_len(nrow(fits)), fit)), file.path(folder, "trees.csv"), row.names = FALSE)
