"""Registration, placement and blending of tiles. Arrays in, arrays out."""
