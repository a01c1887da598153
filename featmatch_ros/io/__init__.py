"""Image encodings, recordings, calibration files, result files and drawing."""
