"""Segment and measure bone, vessels and metastases in micro-CT. Arrays are indexed (z, y, x)."""
