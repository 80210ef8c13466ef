# TraMineR's side of traminer.py. It saves its matrix, and prints its version, its statistics and its times.
suppressMessages(library(TraMineR))

given <- as.list(setNames(commandArgs(TRUE), c("file", "first", "last", "groups", "permutations", "saved")))
table <- read.csv(given$file)
states <- suppressMessages(seqdef(table, match(given$first, names(table)):match(given$last, names(table))))
costs <- 1 - diag(length(alphabet(states)))

matrix_call <- function() suppressMessages(seqdist(states, "OM", indel = 1, sm = costs))
distances <- matrix_call()
test_call <- function() dissassoc(distances, table[[given$groups]], R = as.integer(given$permutations))
# Processor time, which is never more than the time on the clock.
best_seconds <- function(call) min(replicate(3, sum(system.time(call())[c("user.self", "sys.self")])))

writeBin(as.vector(distances), given$saved)
statistics <- test_call()$stat[c("Pseudo F", "Pseudo R2"), "t0"]
figures <- c(statistics, best_seconds(matrix_call), best_seconds(test_call))
cat(format(packageVersion("TraMineR")), sprintf("%.12g", figures), "\n")
