//! The sizes of the data caches, as the CPU or the system reports them.

use std::ops::RangeInclusive;

/// A larger second level is shared by a cluster of cores.
const LARGEST_PRIVATE_L2: usize = 2 << 20;

/// The sizes of a core's data caches, in bytes. Planners count on at least 16 KiB for `l1`, and 128 KiB for `l2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Caches {
    /// The first-level data cache of one core.
    pub l1: usize,
    /// The second-level cache of one core.
    pub l2: usize,
    /// The last cache that one core can reach, which it shares with others. No smaller than `l2`.
    pub l3: usize,
    /// A cache line.
    pub line: usize,
}

/// One data cache, as it is reported.
struct Report {
    level: u8,
    bytes: usize,
    line: usize,
}

impl Caches {
    /// What stands in for a size that is not reported, or not believable.
    pub const USUAL: Caches = Caches { l1: 32 << 10, l2: 1 << 20, l3: 32 << 20, line: 64 };

    /// The size of a tile of which two, such as a source and a destination, share the first level. A power of two.
    pub const fn l1_tile(self) -> usize {
        (self.l1 / 4 + 1).next_power_of_two()
    }

    /// The size of one of about four arrays that stay in the second level together.
    pub const fn l2_tile(self) -> usize {
        self.l2 / 4
    }

    /// The size of an array that stays in the last level, while other arrays and cores use that too.
    pub fn l3_tile(self) -> usize {
        (self.l3_share() / 8).max(self.l2)
    }

    /// What a process can count on of the last level. A larger one serves many cores, and often other tenants.
    pub const fn l3_share(self) -> usize {
        if self.l3 < Caches::USUAL.l3 { self.l3 } else { Caches::USUAL.l3 }
    }

    /// The system is asked first, about its first core. The CPU answers for whichever core runs this thread, and where
    /// cores differ that would change the blocks of a sum, and so its bits, from one process to the next.
    pub(crate) fn detect() -> Caches {
        Caches::from_reports(&from_system().or_else(from_cpu).unwrap_or_default())
    }

    /// Virtual machines and emulators may report anything, so each size must lie in the range of real CPUs.
    fn from_reports(reports: &[Report]) -> Caches {
        let size = |level: u8, believable: RangeInclusive<usize>| {
            let report = reports.iter().find(|report| report.level == level)?;
            believable.contains(&report.bytes).then_some(report.bytes)
        };
        let l1 = size(1, 16 << 10..=256 << 10).unwrap_or(Caches::USUAL.l1);
        let l2 = size(2, 128 << 10..=64 << 20).unwrap_or(Caches::USUAL.l2).min(LARGEST_PRIVATE_L2);
        let l3 = size(3, 1 << 20..=1 << 30).unwrap_or(Caches::USUAL.l3).max(l2);
        let line = reports.iter().map(|report| report.line).find(|line| [32, 64, 128, 256].contains(line));
        Caches { l1, l2, l3, line: line.unwrap_or(Caches::USUAL.line) }
    }
}

/// `sysconf` is no substitute: on AMD's CPUs it adds up the third-level caches of all dies, and a core reaches one.
#[cfg(target_arch = "x86_64")]
fn from_cpu() -> Option<Vec<Report>> {
    use raw_cpuid::{CacheType, CpuId};

    let reports: Vec<Report> = CpuId::new()
        .get_cache_parameters()?
        .filter(|cache| matches!(cache.cache_type(), CacheType::Data | CacheType::Unified))
        .map(|cache| {
            let line = cache.coherency_line_size();
            let lines_per_set = cache.associativity() * cache.physical_line_partitions();
            Report { level: cache.level(), bytes: cache.sets().saturating_mul(lines_per_set * line), line }
        })
        .collect();
    (!reports.is_empty()).then_some(reports)
}

#[cfg(not(target_arch = "x86_64"))]
fn from_cpu() -> Option<Vec<Report>> {
    None
}

/// Of the fastest cores. A cluster of them shares its second level, which is also the last.
#[cfg(target_os = "macos")]
fn from_system() -> Option<Vec<Report>> {
    use sysctl::{Ctl, Sysctl};

    let read = |name: &str| Ctl::new(name).ok()?.value_string().ok()?.parse::<usize>().ok();
    let (l1, l2) = (read("hw.perflevel0.l1dcachesize")?, read("hw.perflevel0.l2cachesize")?);
    let (line, last) = (read("hw.cachelinesize")?, read("hw.perflevel0.l3cachesize").unwrap_or(l2));
    Some([(1, l1), (2, l2), (3, last)].map(|(level, bytes)| Report { level, bytes, line }).into())
}

#[cfg(not(target_os = "macos"))]
fn from_system() -> Option<Vec<Report>> {
    let report = |folder: &std::path::Path| {
        let read = |name: &str| std::fs::read_to_string(folder.join(name)).ok();
        if read("type")?.trim() == "Instruction" {
            return None;
        }
        let kibibytes: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        Some(Report {
            level: read("level")?.trim().parse().ok()?,
            bytes: kibibytes.checked_mul(1024)?,
            line: read("coherency_line_size")?.trim().parse().ok()?,
        })
    };
    let folders = std::fs::read_dir("/sys/devices/system/cpu/cpu0/cache").ok()?;
    let reports: Vec<Report> = folders.flatten().filter_map(|folder| report(&folder.path())).collect();
    (!reports.is_empty()).then_some(reports)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caches(reports: &[(u8, usize, usize)]) -> Caches {
        let reports: Vec<_> = reports.iter().map(|&(level, bytes, line)| Report { level, bytes, line }).collect();
        Caches::from_reports(&reports)
    }

    #[test]
    fn reported_sizes_are_kept_but_for_a_shared_second_level() {
        let found = caches(&[(1, 128 << 10, 128), (2, 16 << 20, 128), (3, 8 << 20, 128)]);
        assert_eq!(found, Caches { l1: 128 << 10, l2: 2 << 20, l3: 8 << 20, line: 128 });
    }

    #[test]
    fn two_tiles_fit_the_first_level() {
        for (l1, tile) in [(16, 8), (32, 16), (48, 16), (64, 32), (128, 64)] {
            assert_eq!(Caches { l1: l1 << 10, ..Caches::USUAL }.l1_tile(), tile << 10);
        }
    }

    #[test]
    fn missing_and_absurd_sizes_are_replaced() {
        assert_eq!(caches(&[]), Caches::USUAL);
        assert_eq!(caches(&[(1, 0, 0), (2, usize::MAX, 7), (3, 1, 1 << 20)]), Caches::USUAL);
    }
}
