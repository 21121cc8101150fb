//! Sorts, transposes, scans and Fourier transforms.
