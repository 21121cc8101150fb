//! The thunks at which a device stops: exchanges, and calls that belong to the run's own thread.

use std::sync::Arc;

use pjrt_cpu_schedule::{Action, Estimate, Thunk};

use super::pattern::Pattern;

/// Why a routine is not run by whichever thread has its device.
#[derive(Clone)]
pub(crate) enum Stop {
    Exchange(Arc<Pattern>),
    /// Its handler relies on the thread of the client's call.
    Caller,
}

/// What is known of each thunk, by its number.
#[derive(Default)]
pub(crate) struct Stops {
    /// Whether it is a stop or holds one, and if so, about the cycles of what a device does next.
    cycles_after: Vec<Option<u64>>,
    /// The cycles before the first stop.
    pub first_cycles: u64,
    by_routine: Vec<Option<Stop>>,
}

impl Stops {
    pub fn new(thunks: &[Thunk], by_routine: Vec<Option<Stop>>) -> Self {
        let mut stops = Self { by_routine, ..Self::default() };
        stops.first_cycles = stops.survey(thunks).1;
        stops
    }

    /// The pattern of a routine that is an exchange.
    pub fn exchange_at(&self, routine: usize) -> Option<&Pattern> {
        if let Some(Stop::Exchange(pattern)) = &self.by_routine[routine] { Some(pattern) } else { None }
    }

    pub fn cycles_after(&self, thunk: &Thunk) -> Option<u64> {
        self.cycles_after.get(thunk.number).copied().flatten()
    }

    /// Whether there is a stop among these, and the cycles before the first.
    fn survey(&mut self, thunks: &[Thunk]) -> (bool, u64) {
        let (mut found, mut cycles) = (Vec::new(), vec![0u64]);
        for thunk in thunks {
            let mut survey_all = |blocks: &mut dyn Iterator<Item = &Vec<Thunk>>| {
                blocks.map(|block| self.survey(block)).fold((false, 0), |a, b| (a.0 || b.0, a.1.max(b.1)))
            };
            let (stops, inside) = match &thunk.action {
                Action::Library(call) => (self.by_routine[call.routine].is_some(), 0),
                Action::While(repeat) => survey_all(&mut [&repeat.condition, &repeat.body].into_iter()),
                Action::Case { branches, .. } => survey_all(&mut branches.iter()),
                _ => (false, 0),
            };
            let own = if stops { inside } else { Estimate::of(std::slice::from_ref(thunk)).work };
            // A loop may take far more trips than was guessed.
            let own = if !stops && thunk.has(&Action::is_loop) { u64::MAX } else { own };
            cycles.last_mut().into_iter().for_each(|last| *last = last.saturating_add(own));
            if stops {
                found.push(thunk.number);
                cycles.push(0);
            }
        }
        // In a loop, the start comes after the end.
        let first = cycles[0];
        cycles.last_mut().filter(|_| !found.is_empty()).into_iter().for_each(|last| *last = last.saturating_add(first));
        for (&number, &after) in found.iter().zip(&cycles[1..]) {
            self.cycles_after.resize(self.cycles_after.len().max(number + 1), None);
            self.cycles_after[number] = Some(after);
        }
        (!found.is_empty(), first)
    }
}
