"""Evaluators turn one output into one judgment. `nightgate.evaluators.table` lists them."""
