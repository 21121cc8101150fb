//! Protocol buffer messages of HLO, compile options and shardings.
