//! Thunks and their memory as text.

use std::fmt::{self, Display, Formatter};

use crate::thunk::{Action, Function, Place, Span, Thunk};

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_thunks(f, &self.thunks, 0)
    }
}

impl Function {
    fn write_thunks(&self, f: &mut Formatter<'_>, thunks: &[Thunk], indent: usize) -> fmt::Result {
        for thunk in thunks {
            write!(f, "{:indent$}{}: {}", "", thunk.label.describe(), self.details(&thunk.action))?;
            match thunk.label.location.as_str() {
                Some(place) => writeln!(f, "  # {place}")?,
                None => writeln!(f)?,
            }
            let mut write_block = |title: &str, owner: &Function, thunks: &[Thunk]| {
                writeln!(f, "{:indent$}  {title}:", "")?;
                owner.write_thunks(f, thunks, indent + 4)
            };
            match &thunk.action {
                Action::Kernel(_) | Action::Copy { .. } | Action::Library(_) => {}
                Action::While(repeat) => {
                    write_block("condition", self, &repeat.condition)?;
                    write_block("body", self, &repeat.body)?;
                }
                Action::Case { branches, .. } => {
                    branches.iter().try_for_each(|branch| write_block("branch", self, branch))?;
                }
                Action::Tiles(tiles) => write_block("tile", &tiles.body, &tiles.body.thunks)?,
                Action::Concurrent(all) => {
                    for (stream, steps) in all.steps.iter().enumerate() {
                        for (number, (step, waits)) in steps.iter().zip(all.streams.steps(stream)).enumerate() {
                            let waits = waits.iter().map(|wait| format!(", after {}.{}", wait.stream, wait.step));
                            write_block(
                                &format!("step {stream}.{number}{}", waits.collect::<String>()),
                                self,
                                &step.thunks,
                            )?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn details(&self, action: &Action) -> String {
        let spans = |spans: &[Span]| self.names(spans.iter().map(|span| span.place));
        match action {
            Action::Kernel(call) => {
                let (buffers, tasks) = (self.names(call.buffers.iter().copied()), call.items.div_ceil(call.task_items));
                format!("kernel {} ({buffers}), {} items in {tasks} tasks", call.kernel, call.items)
            }
            &Action::Copy { from, to, bytes } => format!("{bytes} bytes from {} to {}", self.name(from), self.name(to)),
            Action::Library(call) if call.is_exchange => {
                let meanwhile =
                    if call.overlapped > 0 { format!(", beside the next {}", call.overlapped) } else { String::new() };
                format!("({}) to ({}){meanwhile}", spans(&call.operands), spans(&call.results))
            }
            Action::Library(call) => {
                format!(
                    "({}) to ({}), {} scratch bytes",
                    spans(&call.operands),
                    spans(&call.results),
                    call.scratch.bytes
                )
            }
            Action::While(repeat) => {
                let rings =
                    repeat.rings.iter().map(|ring| format!(", rotating ({})", self.names(ring.homes.iter().copied())));
                format!("on {}{}", self.name(repeat.predicate), rings.collect::<String>())
            }
            Action::Case { index, .. } => format!("on {}", self.name(*index)),
            Action::Concurrent(all) => format!("{} streams", all.steps.len()),
            Action::Tiles(tiles) => format!(
                "{} tiles of ({}) in {} tasks, {} arena bytes a worker",
                tiles.count,
                self.names(tiles.arrays.iter().map(|array| array.first)),
                tiles.count.div_ceil(tiles.task_tiles),
                tiles.body.arena_bytes
            ),
        }
    }

    fn names(&self, places: impl Iterator<Item = Place>) -> String {
        places.map(|place| self.name(place)).collect::<Vec<_>>().join(", ")
    }

    fn name(&self, place: Place) -> String {
        let port = place.base.saturating_sub(Self::FIRST_PARAMETER);
        let base = match place.base {
            Self::ARENA => "arena".to_owned(),
            Self::CONSTANTS => "constants".to_owned(),
            Self::STATUS => "status".to_owned(),
            _ if port < self.parameter_count => format!("argument{port}"),
            _ if port < self.parameter_count + self.result_count => format!("result{}", port - self.parameter_count),
            slot => format!("slot{slot}"),
        };
        if place.offset == 0 { base } else { format!("{base}+{}", place.offset) }
    }
}
