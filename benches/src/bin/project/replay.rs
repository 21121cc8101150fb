//! Replays the stretches of a rehearsal on any number of cores.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::graph::Stretch;

/// Times are in nanoseconds.
pub struct Replay {
    pub time: u64,
    /// For each stretch, its share of the time that cores stood idle while it ran.
    pub idle: Vec<f64>,
}

/// A core takes the oldest stretch that is ready. One that has been idle pays a handover first, and so does a join.
pub fn replay(stretches: &[Stretch], times: &[u64], cores: usize, handover: u64) -> Replay {
    let mut successors = vec![Vec::new(); stretches.len()];
    for (number, stretch) in stretches.iter().enumerate() {
        stretch.after.iter().for_each(|&earlier| successors[earlier].push(number));
    }
    let mut missing: Vec<usize> = stretches.iter().map(|stretch| stretch.after.len()).collect();
    let (mut ready, mut running) = (VecDeque::new(), BinaryHeap::from([Reverse((times[0], 0))]));
    // `blame` adds up the idle time for each busy core, so a stretch's share is what that grows by while it runs.
    let (mut now, mut blame, mut idle) = (0, 0.0, vec![0.0; stretches.len()]);
    while let Some(Reverse((end, ended))) = running.pop() {
        let busy = running.len() + 1;
        blame += (end - now) as f64 * (cores - busy) as f64 / busy as f64;
        (now, idle[ended]) = (end, idle[ended] + blame);
        for &next in &successors[ended] {
            missing[next] -= 1;
            ready.extend((missing[next] == 0).then_some(next));
        }
        for (taken, next) in ready.drain(..ready.len().min(cores - running.len())).enumerate() {
            let delay = if taken > 0 || stretches[next].is_join { handover } else { 0 };
            idle[next] -= blame;
            running.push(Reverse((now + delay + times[next], next)));
        }
    }
    Replay { time: now, idle }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use pjrt_cpu_kernels_base::Streams;

    use super::*;
    use crate::graph::{Mark, stretches};

    /// Each mark is followed by so many nanoseconds of work.
    fn projected(script: Vec<(Mark, u64)>, cores: usize, handover: u64) -> u64 {
        let (start, mut marks) = (Instant::now(), Vec::new());
        let end = script.into_iter().fold(start, |now, (mark, time)| {
            marks.push((now, mark, now));
            now + Duration::from_nanos(time)
        });
        let all = stretches(start..end, &marks);
        let times: Vec<_> = all.iter().map(|own| (own.period.end - own.period.start).as_nanos() as u64).collect();
        replay(&all, &times, cores, handover).time
    }

    #[test]
    fn tasks_share_the_cores_and_serial_work_does_not() {
        let job = || {
            [(Mark::Job(None), 5)]
                .into_iter()
                .chain((0..8).map(|_| (Mark::Task(None), 100)))
                .chain([(Mark::End, 50)])
                .collect()
        };
        assert_eq!([1, 2, 8, 64].map(|cores| projected(job(), cores, 0)), [855, 455, 155, 155]);
        assert_eq!(projected(job(), 8, 10), 175);
    }

    #[test]
    fn a_step_waits_for_its_own_stream_and_for_others() {
        let mut streams = Streams::default();
        streams.push(0, &[]);
        let long = streams.push(1, &[]);
        streams.push(0, &[long]);
        let step = |stream, time| (Mark::Task(Some(stream)), time);
        let script = vec![(Mark::Job(Some(streams)), 0), step(0, 10), step(1, 100), step(0, 7), (Mark::End, 0)];
        assert_eq!(projected(script, 4, 0), 107);
    }
}
