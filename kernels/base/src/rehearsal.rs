//! Takes the jobs of many threads on one, and says where each task begins. Times that are taken there let a benchmark
//! project a machine that it does not have.

use crate::{Streams, Tasks};

/// A point in a rehearsal. Jobs nest.
#[derive(Clone, Copy, Debug)]
pub enum Cue<'a> {
    /// A job of independent tasks begins.
    Job,
    /// A job of these streams begins.
    Streams(&'a Streams),
    /// The job's next task begins, and the one before has ended.
    Task,
    /// Likewise, for the next step of this stream.
    Step(usize),
    /// The job has ended.
    End,
}

/// Who hears the cues.
pub type Listener = dyn Fn(Cue<'_>) + Send + Sync;

pub(crate) fn share(listener: &Listener, tasks: usize, work: &dyn Fn(Tasks<'_>)) {
    listener(Cue::Job);
    work(Tasks::observed(tasks, &|| listener(Cue::Task)));
    listener(Cue::End);
}

pub(crate) fn streams(listener: &Listener, streams: &Streams, work: &dyn Fn(usize, usize)) {
    listener(Cue::Streams(streams));
    streams.run_alone(|stream, step| {
        listener(Cue::Step(stream));
        work(stream, step);
    });
    listener(Cue::End);
}
