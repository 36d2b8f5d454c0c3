"""Patterns, demodulation and tile quality. Arrays in, arrays out."""
