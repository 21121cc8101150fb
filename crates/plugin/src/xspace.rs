//! A profile in the form that XProf reads.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use hlo_proto::{XEvent, XEventMetadata, XLine, XPlane, XSpace, XStat, XStatMetadata};
use pjrt_cpu::{Profile, ProfileRow};

/// XLA merges a plane of this name with its own, so a thread's thunks stand below the Python call that ran them.
const HOST_PLANE: &str = "/host:CPU";
/// The facts of an event, under the names that XProf knows. A name's number is its position plus one.
const STATS: [&str; 4] = ["hlo_op", "hlo_module", "tf_op", "source"];

/// `start` is when the profile was made.
pub fn of(profile: &Profile, start: SystemTime) -> XSpace {
    let timestamp_ns = start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
    let picoseconds = |time: Duration| time.as_nanos() as i64 * 1000;
    let (mut plane, mut lines) = (XPlane { name: HOST_PLANE.into(), ..XPlane::default() }, BTreeMap::new());
    plane.stat_metadata = (1..).zip(STATS).map(|(id, name)| (id, XStatMetadata { id, name: name.into() })).collect();
    profile.for_each_timeline(&mut |program, row, calls| {
        let id = plane.event_metadata.len() as i64 + 1;
        let (name, facts) = describe(program, row);
        plane.event_metadata.insert(id, XEventMetadata { id, name: name.into() });
        // Each text is kept once, as the name of a further statistic.
        let mut stats = Vec::new();
        for (metadata_id, text) in (1..).zip(facts).filter(|(_, text)| !text.is_empty()) {
            let id = plane.stat_metadata.len() as i64 + 1;
            plane.stat_metadata.insert(id, XStatMetadata { id, name: text.into() });
            stats.push(XStat { metadata_id, ref_value: Some(id as u64) });
        }
        for call in calls {
            let (thread, name) = (call.thread.id as i64, &call.thread.name);
            let line = lines.entry(thread).or_insert_with(|| XLine {
                id: thread,
                name: name.clone(),
                timestamp_ns,
                events: Vec::new(),
            });
            let (offset_ps, duration_ps) = (Some(picoseconds(call.start)), picoseconds(call.time));
            line.events.push(XEvent { metadata_id: id, offset_ps, duration_ps, stats: stats.clone() });
        }
    });
    plane.lines = lines.into_values().collect();
    plane.lines.iter_mut().for_each(|line| line.events.sort_by_key(|event| (event.offset_ps, -event.duration_ps)));
    XSpace { planes: Some(plane).filter(|plane| !plane.lines.is_empty()).into_iter().collect() }
}

/// An event's name, and its [`STATS`].
fn describe<'a>(program: &'a str, row: &'a ProfileRow) -> (&'a str, [&'a str; 4]) {
    // JAX's name for an operation is a path, which its place in the source may follow in brackets.
    let (path, source) = row.location.split_once(" (").unwrap_or((&row.location, ""));
    let (path, source) =
        if path.contains('/') { (path, source.trim_end_matches(')')) } else { ("", &row.location[..]) };
    match row.depth {
        0 => (program, ["", program, "", ""]),
        // A copy has the place of the operation that needs it, and must not pass for that.
        _ if path.is_empty() || row.kind.as_deref() == Some("copy") => (&row.name, [&row.name, program, path, source]),
        _ => (path, [&row.name, program, path, source]),
    }
}
