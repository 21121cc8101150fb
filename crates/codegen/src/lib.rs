//! Fusion, and the lowering of fusions to the kernel IR.
