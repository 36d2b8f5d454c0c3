"""Plumbing for files: safe writes, folder listings, typed text and tables."""
