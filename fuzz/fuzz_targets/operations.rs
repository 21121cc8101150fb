//! Compiles and runs valid programs with extreme attributes, and compares exact results with the evaluator's.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pjrt_cpu_fuzz::exercise_generated(bytes));
