//! How much memory may be kept for reuse.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Keeping more would spare more page faults, at the cost of other processes.
const MOST_BYTES: usize = 2 << 30;
/// One part in so many of the memory may be kept.
const SHARE: usize = 16;

/// The most that one store keeps: a sixteenth of the machine's memory or of the control group's limit, up to 2 GiB.
///
/// A process that outgrows its control group is killed. No allocation fails first, so nothing could be released then.
pub fn most_kept_bytes() -> usize {
    // A `OnceLock` could be left locked by a fork.
    static FOUND: AtomicUsize = AtomicUsize::new(0);
    if FOUND.load(Relaxed) == 0 {
        FOUND.store(find(&|path| read_to_string(path).ok()), Relaxed);
    }
    FOUND.load(Relaxed)
}

type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

fn find(read: ReadFile<'_>) -> usize {
    let limits = physical_bytes().into_iter().chain(group_limit(read));
    limits.fold(MOST_BYTES, |most, bytes| most.min(bytes / SHARE)).max(1)
}

#[cfg(unix)]
fn physical_bytes() -> Option<usize> {
    // SAFETY: the call only reads a setting.
    let setting = |name| usize::try_from(unsafe { libc::sysconf(name) }).ok();
    setting(libc::_SC_PHYS_PAGES)?.checked_mul(setting(libc::_SC_PAGESIZE)?)
}

#[cfg(windows)]
fn physical_bytes() -> Option<usize> {
    use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the call fills the struct, which says how long it is.
    (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status.ullTotalPhys as usize)
}

/// The least limit of the process's control group and of those above it, in either version.
fn group_limit(read: ReadFile<'_>) -> Option<usize> {
    let (groups, mounts) = (read("/proc/self/cgroup".as_ref())?, read("/proc/self/mountinfo".as_ref())?);
    let files = mounts.lines().filter_map(|mount| limit_files(mount, &groups)).flatten();
    // A group with no limit has the word `max`.
    files.filter_map(|file| read(&file)?.trim().parse().ok()).min()
}

/// The files that may hold limits, if a line of `mountinfo` is about a hierarchy that controls memory.
fn limit_files(mount: &str, groups: &str) -> Option<Vec<PathBuf>> {
    let (place, system) = mount.split_once(" - ")?;
    let (mut place, mut system) = (place.split(' ').skip(3), system.split(' '));
    let (root, mount_point) = (place.next()?, Path::new(place.next()?));
    let has = |list: &str, name: &str| list.split(',').any(|item| item == name);
    let (controller, names): (_, &[_]) = match system.next()? {
        "cgroup2" => ("", &["memory.max", "memory.high"]),
        "cgroup" if has(system.nth(1)?, "memory") => ("memory", &["memory.limit_in_bytes"]),
        _ => return None,
    };
    let mut memberships = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (_, group) = memberships.find(|(controllers, _)| has(controllers, controller))?;
    // A container may have only its own part of the hierarchy mounted.
    let below_mount = Path::new(group).strip_prefix(root).unwrap_or("".as_ref());
    let folders = below_mount.ancestors().map(|group| mount_point.join(group));
    Some(folders.flat_map(|folder| names.iter().map(move |name| folder.join(name))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept_with(groups: &str, mounts: &str, limits: &[(&str, &str)]) -> usize {
        let files = [&[("/proc/self/cgroup", groups), ("/proc/self/mountinfo", mounts)], limits].concat();
        find(&|path| files.iter().find(|file| path == Path::new(file.0)).map(|file| file.1.to_owned()))
    }

    #[test]
    fn the_least_limit_of_a_group_and_its_ancestors_counts() {
        let mounts = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n";
        let limits =
            [("/cg/a/b/memory.max", "max\n"), ("/cg/a/memory.max", "16000\n"), ("/cg/other/memory.max", "160\n")];
        assert_eq!(kept_with("0::/a/b\n", mounts, &limits), 1000);
        assert_eq!(kept_with("0::/\n", mounts, &[("/cg/memory.max", "16000\n"), ("/cg/memory.high", "1600\n")]), 100);
        assert_eq!(kept_with("0::/a/b\n", mounts, &limits[..1]), find(&|_| None));
    }

    #[test]
    fn the_first_version_is_read_within_a_container() {
        let mounts =
            "37 36 0:33 /box /cg/cpu rw - cgroup cgroup rw,cpu\n40 36 0:36 /box /cg/mem rw - cgroup cgroup rw,memory\n";
        let limits = [
            ("/cg/mem/memory.limit_in_bytes", "9223372036854771712\n"),
            ("/cg/mem/job/memory.limit_in_bytes", "3200\n"),
            ("/cg/cpu/memory.limit_in_bytes", "16\n"),
        ];
        assert_eq!(kept_with("5:cpu:/box\n4:memory:/box/job\n0::/\n", mounts, &limits), 200);
    }
}
