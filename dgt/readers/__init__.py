"""File formats and frames, type inference and conversion, the catalogue and downloads."""
