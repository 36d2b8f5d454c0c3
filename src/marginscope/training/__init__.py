"""Tune, train and evaluate margin models on labelled sections and cases."""
