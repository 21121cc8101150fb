//! Back ends that turn the kernel IR into machine code.
