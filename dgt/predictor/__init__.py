"""A model with its preprocessing and calibration: training, evaluation and the file format."""
