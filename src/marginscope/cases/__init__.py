"""The case folder: manifest, event log, tiles and derived results."""
