//! The record of one rehearsal: stretches of work, and which waits for which.

use std::ops::Range;
use std::time::Instant;

use pjrt_cpu_kernels_base::{Cue, Streams};

/// Work that one thread does without a break.
pub struct Stretch {
    /// When it took place in the rehearsal.
    pub period: Range<Instant>,
    /// The earlier stretches that it waits for.
    pub after: Vec<usize>,
    /// Whether it is the caller's, after a job.
    pub is_join: bool,
}

/// A cue that outlives its job.
pub enum Mark {
    Job(Option<Streams>),
    /// With the stream, if it is a step.
    Task(Option<usize>),
    End,
}

impl From<Cue<'_>> for Mark {
    fn from(cue: Cue<'_>) -> Self {
        match cue {
            Cue::Job => Mark::Job(None),
            Cue::Streams(streams) => Mark::Job(Some(streams.clone())),
            Cue::Task => Mark::Task(None),
            Cue::Step(stream) => Mark::Task(Some(stream)),
            Cue::End => Mark::End,
        }
    }
}

/// A job that has begun.
struct Open<'a> {
    streams: Option<&'a Streams>,
    /// The stretch that its tasks follow, once the first has begun.
    fork: Option<usize>,
    /// The stream of the task that is under way, or zero.
    current: usize,
    /// For each stream, the last stretch of each step. Plain tasks all count as the first stream's.
    ends: Vec<Vec<usize>>,
}

/// The stretches of a run. Each mark has the times before and after it was noted, which belong to no stretch.
pub fn stretches(run: Range<Instant>, marks: &[(Instant, Mark, Instant)]) -> Vec<Stretch> {
    let mut stretches = vec![Stretch { period: run.clone(), after: Vec::new(), is_join: false }];
    let mut open: Vec<Open> = Vec::new();
    for (before, mark, after) in marks {
        let last = stretches.len() - 1;
        stretches[last].period.end = *before;
        if let (Mark::Task(_) | Mark::End, Some(job)) = (mark, open.last_mut()) {
            match job.fork {
                Some(_) => job.ends[job.current].push(last),
                None => job.fork = Some(last),
            }
        }
        let waits = match (mark, open.last_mut()) {
            (Mark::Job(streams), _) => {
                let ends = vec![Vec::new(); streams.as_ref().map_or(1, Streams::count)];
                open.push(Open { streams: streams.as_ref(), fork: None, current: 0, ends });
                vec![last]
            }
            (&Mark::Task(Some(stream)), Some(Open { streams: Some(streams), fork, current, ends })) => {
                *current = stream;
                let others = streams.steps(stream)[ends[stream].len()].iter().map(|on| ends[on.stream][on.step]);
                ends[stream].last().copied().or(*fork).into_iter().chain(others).collect()
            }
            (Mark::Task(_), job) => job.and_then(|job| job.fork).into_iter().collect(),
            (Mark::End, _) => {
                open.pop().into_iter().flat_map(|job| job.ends.concat().into_iter().chain(job.fork)).collect()
            }
        };
        stretches.push(Stretch { period: *after..run.end, after: waits, is_join: matches!(mark, Mark::End) });
    }
    stretches
}
