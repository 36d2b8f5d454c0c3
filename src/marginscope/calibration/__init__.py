"""Routines that measure a rig, the record that they leave, and the daily check."""
