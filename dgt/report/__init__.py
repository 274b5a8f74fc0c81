"""Tables, figures and statistical tests, computed from stored records."""
