//! One backward pass that drops dead instructions and finds the uses of each register.

use super::program::{Boundary, Form, Origin, Program, Reg, RegInfo};

/// The place of an instruction, counted from one.
pub type Position = u32;

pub struct Liveness {
    /// For each register, where it dies, or zero. What a loop uses from outside lives to the end of that loop.
    pub deaths: Vec<Position>,
    /// For each register, the start of its list in `uses`.
    heads: Vec<u32>,
    /// A position, and the rest of the list. The first entry ends every list.
    uses: Vec<(Position, u32)>,
    pub regions: Vec<RegionUse>,
}

#[derive(Clone, Default)]
pub struct RegionUse {
    pub end: Position,
    /// Whether it is a loop with none inside it.
    pub is_innermost: bool,
    /// For each class, the most registers that are defined inside and live at once, not counting rare arms.
    pub pressure: [u32; 3],
    /// What a loop uses from outside, not counting rare arms, the last use first.
    pub invariants: Vec<Reg>,
}

impl Liveness {
    /// The first use after a position. Positions must not decrease from call to call.
    pub fn next_use(&mut self, reg: Reg, after: Position) -> Option<Position> {
        let head = &mut self.heads[reg.at()];
        while self.uses[*head as usize].0 <= after {
            *head = self.uses[*head as usize].1;
        }
        (*head != 0).then(|| self.uses[*head as usize].0)
    }
}

/// A region around the present position.
#[derive(Clone, Copy, Default)]
struct Open {
    region: usize,
    is_loop: bool,
    /// How many of the registers that it defines are live, by class.
    live: [u32; 3],
    peak: [u32; 3],
    /// The depth of the innermost loop that is or surrounds it with no rare arm between, or zero.
    hot_loop: usize,
}

struct Walk<'a> {
    regs: &'a [RegInfo],
    liveness: Liveness,
    open: Vec<Open>,
    /// For each register, one more than the number of the last loop that listed it as invariant.
    listed: Vec<u32>,
    position: Position,
}

pub fn analyze(program: &mut Program) -> Liveness {
    let Program { insts, regs, regions, .. } = program;
    let mut uses = Vec::with_capacity(2 * insts.len());
    uses.push((Position::MAX, 0));
    let (deaths, heads) = (vec![0; regs.len()], vec![0; regs.len()]);
    let liveness = Liveness { deaths, heads, uses, regions: vec![RegionUse::default(); regions.len()] };
    let mut walk = Walk { regs, liveness, open: vec![Open::default()], listed: vec![0; regs.len()], position: 0 };
    let mut wants_flags = false;
    for (at, inst) in insts.iter_mut().enumerate().rev() {
        walk.position = at as Position + 1;
        let Form::Boundary(boundary) = inst.form else {
            let is_needed = match inst.form {
                Form::Store | Form::Call | Form::Poll => true,
                _ if inst.result.is_some() => walk.define(inst.result),
                _ => std::mem::take(&mut wants_flags),
            };
            if is_needed {
                wants_flags |= inst.reads_flags;
                walk.read(inst.operands.into_iter().filter(|&reg| reg.0 > Reg::STACK.0));
            } else {
                inst.form = Form::Dead;
            }
            continue;
        };
        let number = inst.immediate as usize;
        let region = &mut regions[number];
        wants_flags = matches!(boundary, Boundary::If(_) | Boundary::Exit(_));
        match boundary {
            Boundary::Repeat | Boundary::Join => {
                region.exits.retain(|&(result, _)| walk.define(result));
                if boundary == Boundary::Join {
                    region.phis.retain(|phi| walk.define(phi.result));
                }
                walk.enter(number, boundary == Boundary::Repeat, region.is_rare);
                walk.read(region.phis.iter().map(|phi| phi.inputs[1]));
            }
            Boundary::Exit(_) => walk.read(region.exits.iter().map(|exit| exit.1)),
            Boundary::Else => {
                if region.is_rare {
                    let depth = walk.open.len() - 1;
                    (walk.open[depth].peak, walk.open[depth].hot_loop) = ([0; 3], walk.open[depth - 1].hot_loop);
                }
                walk.read(region.phis.iter().map(|phi| phi.inputs[0]));
            }
            Boundary::If(_) => walk.leave(),
            Boundary::Loop => {
                region.phis.retain(|phi| walk.define(phi.result));
                walk.leave();
                walk.read(region.phis.iter().map(|phi| phi.inputs[0]));
            }
        }
    }
    walk.liveness
}

impl Walk<'_> {
    /// Passes a register's definition, and tells whether it is used.
    fn define(&mut self, reg: Reg) -> bool {
        let (info, is_used) = (&self.regs[reg.at()], self.liveness.deaths[reg.at()] != 0);
        self.open[info.depth as usize].live[info.class as usize] -= u32::from(is_used);
        is_used
    }

    fn read(&mut self, regs: impl Iterator<Item = Reg>) {
        for reg in regs {
            let (info, liveness) = (&self.regs[reg.at()], &mut self.liveness);
            liveness.uses.push((self.position, liveness.heads[reg.at()]));
            liveness.heads[reg.at()] = liveness.uses.len() as u32 - 1;
            if liveness.deaths[reg.at()] == 0 {
                let around = self.open[info.depth as usize + 1..].iter().find(|open| open.is_loop);
                liveness.deaths[reg.at()] = around.map_or(self.position, |open| liveness.regions[open.region].end);
                let open = &mut self.open[info.depth as usize];
                open.live[info.class as usize] += u32::from(info.origin == Origin::Computed);
            }
            self.list_if_invariant(reg);
        }
        self.note_peak([0; 3]);
    }

    fn list_if_invariant(&mut self, reg: Reg) {
        let depth = self.open[self.open.len() - 1].hot_loop;
        if depth > self.regs[reg.at()].depth as usize {
            let region = self.open[depth].region;
            if std::mem::replace(&mut self.listed[reg.at()], region as u32 + 1) != region as u32 + 1 {
                self.liveness.regions[region].invariants.push(reg);
            }
        }
    }

    fn note_peak(&mut self, inner: [u32; 3]) {
        let open = self.open.last_mut().expect("the kernel is open");
        for (class, inner) in inner.into_iter().enumerate() {
            open.peak[class] = open.peak[class].max(open.live[class] + inner);
        }
    }

    fn enter(&mut self, region: usize, is_loop: bool, is_rare: bool) {
        self.liveness.regions[region].end = self.position;
        let depth = self.open.len();
        let outer_loop = self.open[self.open[depth - 1].hot_loop];
        if is_loop && outer_loop.is_loop {
            self.liveness.regions[outer_loop.region].is_innermost = false;
        }
        self.liveness.regions[region].is_innermost = is_loop;
        let hot_loop = match (is_loop, is_rare) {
            (true, _) => depth,
            (_, true) => 0,
            _ => self.open[depth - 1].hot_loop,
        };
        self.open.push(Open { region, is_loop, hot_loop, ..Open::default() });
    }

    fn leave(&mut self) {
        let Open { region, peak, .. } = self.open.pop().expect("a region is open");
        self.liveness.regions[region].pressure = peak;
        self.note_peak(peak);
        for at in 0..self.liveness.regions[region].invariants.len() {
            self.list_if_invariant(self.liveness.regions[region].invariants[at]);
        }
    }
}
