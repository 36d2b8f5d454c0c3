"""Run one analysis over many inputs, and compare the results by group."""
