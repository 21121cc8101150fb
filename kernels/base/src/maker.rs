//! Who made the CPU, for the few choices of speed that its instruction set does not settle.

/// The maker of a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Maker {
    /// AMD.
    Amd,
    /// Intel.
    Intel,
    /// Any other.
    Other,
}

impl Maker {
    /// The maker of this CPU.
    pub fn of_cpu() -> Maker {
        // A virtual machine takes microseconds to answer `cpuid`.
        static MAKER: std::sync::LazyLock<Maker> = std::sync::LazyLock::new(|| {
            #[cfg(target_arch = "x86_64")]
            match &std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() {
                b"Auth" => return Maker::Amd,
                b"Genu" => return Maker::Intel,
                _ => {}
            }
            Maker::Other
        });
        *MAKER
    }
}
