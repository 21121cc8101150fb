//! Readers of HLO protos and HLO text.
