//! A safe client of any PJRT plugin.
