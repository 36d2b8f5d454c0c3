"""Nuclei, bin features, the logistic model, foci and the verdict."""
