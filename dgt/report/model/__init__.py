"""The model report: one self-contained HTML page, rendered from plain data."""
