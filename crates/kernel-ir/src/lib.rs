//! Loop nests independent of vector width, and math functions written in them.
