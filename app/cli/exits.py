"""Exit codes. 2 is a wrong command line and 130 an interrupt, as Typer has them."""

REFUSED = 1
DOUBTFUL = 4
BY_PROBLEM = {"insufficient_coverage": 3, "unreachable": 5, "unavailable": 5}
