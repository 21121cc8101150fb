//! A profile as text.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use serde_json::json;

use super::{Profile, ProfileRow};

/// How many of the costliest thunks open the table.
const COSTLIEST: usize = 10;

impl Profile {
    /// The costliest thunks, the totals by kind, and then all rows in order, with each thunk's share of its program.
    pub fn table(&self) -> String {
        let (rows, mut table) = (self.rows(), String::new());
        let (mut leaves, mut kinds) = (Vec::new(), BTreeMap::<&str, ProfileRow>::new());
        for (row, kind) in rows.iter().filter_map(|row| Some((row, row.kind.as_deref()?))) {
            let total =
                kinds.entry(kind).or_insert_with(|| ProfileRow { name: kind.to_owned(), ..ProfileRow::default() });
            (total.calls, total.time) = (total.calls + row.calls, total.time + row.time);
            leaves.push(row);
        }
        let all: Duration = leaves.iter().map(|row| row.time).sum();
        let summaries = [("costliest thunks", leaves, COSTLIEST), ("kind", kinds.values().collect(), usize::MAX)];
        for (title, mut rows, most) in summaries.into_iter().filter(|(_, rows, _)| !rows.is_empty()) {
            rows.sort_by_key(|row| Reverse(row.time));
            write_heading(&mut table, title);
            rows.iter().take(most).for_each(|row| write_row(&mut table, row, Some(all), 0));
            table.push('\n');
        }
        write_heading(&mut table, "pass or operation");
        let mut whole = Duration::ZERO;
        for row in &rows {
            whole = if row.depth == 0 { row.time } else { whole };
            write_row(&mut table, row, (row.depth > 0).then_some(whole), 2 * row.depth);
        }
        table
    }

    /// The calls in Chrome's JSON trace format, which Perfetto opens.
    pub fn trace(&self) -> String {
        let (mut events, mut threads) = (Vec::new(), Vec::new());
        self.for_each_timeline(&mut |_, row, calls| {
            for call in calls {
                let [start, time] = [call.start, call.time].map(|time| time.as_nanos() as f64 / 1e3);
                let tid = threads.iter().position(|&id| id == call.thread.id).unwrap_or_else(|| {
                    threads.push(call.thread.id);
                    threads.len() - 1
                });
                let args = json!({ "location": row.location });
                let event = json!({ "ph": "X", "pid": 1, "tid": tid, "ts": start, "dur": time, "name": row.name, "args": args });
                events.push(event.to_string());
            }
        });
        format!("{{\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}

fn write_heading(table: &mut String, title: &str) {
    let _ = writeln!(table, "{:>11} {:>6} {:>9} {:>11}  {title}", "total ms", "share", "calls", "us a call");
}

fn write_row(table: &mut String, row: &ProfileRow, whole: Option<Duration>, indent: usize) {
    let share = whole.map(|whole| format!("{:.1}%", 1e2 * row.time.div_duration_f64(whole))).unwrap_or_default();
    let (total, each) = (1e3 * row.time.as_secs_f64(), 1e6 * row.time.as_secs_f64() / row.calls as f64);
    let _ = write!(table, "{total:>11.3} {share:>6} {:>9} {each:>11.2}  {:indent$}{}", row.calls, "", row.name);
    let _ = if row.location.is_empty() { writeln!(table) } else { writeln!(table, "  # {}", row.location) };
}
