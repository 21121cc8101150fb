//! Seeded random kernels whose results do not depend on the number of lanes, with buffers that just fit them.

mod memory;
mod values;

use fastrand::Rng;
use pjrt_cpu_kernel_ir::{Binary, Builder, Comparison, Index, IndexBinary, IndexOp, Kernel, Memory, Type, Value, Var};

/// A kernel with all that a call of it needs.
pub struct Case {
    pub kernel: Kernel,
    pub buffers: Vec<(Memory, Vec<u8>)>,
    pub begin: i64,
    pub end: i64,
}

pub fn generate(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let length = [rng.i64(1..10), rng.i64(1..70), 16 * rng.i64(1..5), rng.i64(60..150)][rng.usize(..4)];
    let begin = rng.i64(0..3);
    let types: &[Type] = match rng.u8(..5) {
        0 => &[Type::F32, Type::I32, Type::Mask32],
        1 => &[Type::F64, Type::I64, Type::Mask64],
        _ => &[Type::F32, Type::I32, Type::Mask32, Type::F64, Type::I64, Type::Mask64],
    };
    let steps = [2, 4, 12, 40][rng.usize(..4)];
    let mut generator = Generator {
        b: Builder::new(),
        rng,
        types,
        steps,
        begin,
        length,
        pool: Vec::new(),
        buffers: Vec::new(),
        row: None,
        position: None,
    };
    let has_lanes = generator.rng.u8(..5) != 0;
    generator.rows(has_lanes);
    let Generator { b, mut rng, buffers, .. } = generator;
    let lane_run = if rng.bool() { length as usize } else { 1 << rng.u32(..12) };
    let kernel = Kernel { footprint: 1 << rng.u32(16..30), ..b.finish(if has_lanes { lane_run } else { 0 }) };
    Case { kernel, buffers, begin, end: begin + length }
}

/// The number of passes through the outermost loop, if there is one.
const ROWS: i64 = 3;

struct Generator {
    b: Builder,
    rng: Rng,
    types: &'static [Type],
    /// The most steps in a block.
    steps: usize,
    /// The first position of every lane loop.
    begin: i64,
    length: i64,
    /// The values that are visible.
    pool: Vec<Value>,
    buffers: Vec<(Memory, Vec<u8>)>,
    row: Option<Index>,
    position: Option<Index>,
}

impl Generator {
    fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn any_type(&mut self) -> Type {
        self.choose(self.types)
    }

    fn integer_type(&mut self) -> Type {
        self.any_type().integer()
    }

    fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let visible = self.pool.len();
        let result = write(self);
        self.pool.truncate(visible);
        result
    }

    fn rows(&mut self, has_lanes: bool) {
        self.block(2);
        self.row = self.rng.bool().then(|| self.b.begin_for());
        self.block(1);
        if has_lanes {
            for _ in 0..self.rng.u8(1..3) {
                self.lane_loop();
                self.block(2);
            }
        } else {
            self.block(0);
        }
        if let Some(row) = self.row {
            let [start, end] = [0, ROWS].map(|bound| self.b.index_const(bound));
            self.b.end_for(row, start, end);
        }
    }

    /// Some steps, and stores of some of their results. Control flow ends at a depth of two.
    fn block(&mut self, depth: usize) {
        let first = self.pool.len();
        for _ in 0..self.rng.usize(1..=self.steps) {
            match self.rng.u8(..if depth < 2 { 41 } else { 36 }) {
                36 => self.counted_loop(depth),
                37 => self.uniform_branch(depth),
                38 => self.while_loop(),
                39 => self.rare_branch(),
                40 => self.uniform_while_loop(depth),
                _ => self.operation(),
            }
        }
        let share = self.rng.u8(1..6);
        for at in first..self.pool.len() {
            if self.rng.u8(..8) < share || at + 1 == self.pool.len() {
                self.store(self.pool[at]);
            }
        }
    }

    fn lane_loop(&mut self) {
        let reductions: Vec<_> = (0..self.rng.u8(..4)).map(|_| self.reduction()).collect();
        let [start, end] = if self.rng.bool() {
            [IndexOp::Begin, IndexOp::End].map(|op| self.b.index(op))
        } else {
            [self.begin, self.begin + self.length].map(|bound| self.b.index_const(bound))
        };
        let position = self.b.begin_for_lanes();
        self.position = Some(position);
        self.scoped(|this| {
            this.block(0);
            for &(var, op, ty) in &reductions {
                let value = this.pick(ty);
                this.accumulate(var, op, value);
            }
        });
        self.position = None;
        self.b.end_for_lanes(position, start, end);

        let pairs = self.b.begin_fold_lanes(&reductions.iter().map(|&(var, ..)| var).collect::<Vec<_>>());
        pairs.iter().zip(&reductions).for_each(|(&(var, other), &(_, op, _))| self.accumulate(var, op, other));
        self.b.end_fold_lanes(pairs);
        for (var, ..) in reductions {
            let outcome = self.b.get(var);
            self.store(outcome);
            self.pool.push(outcome);
        }
    }

    /// A variable that starts at the identity of an operation whose order does not matter.
    fn reduction(&mut self) -> (Var, Binary, Type) {
        let ty = self.any_type();
        let (ty, (op, identity)) = if ty.is_mask() {
            (ty, self.choose(&[(Binary::Xor, 0), (Binary::Or, 0), (Binary::And, 1)]))
        } else {
            (ty.integer(), self.choose(&[(Binary::Add, 0), (Binary::Xor, 0), (Binary::MinUnsigned, -1)]))
        };
        let identity = self.b.int(ty, identity);
        (self.b.var(identity), op, ty)
    }

    fn accumulate(&mut self, var: Var, op: Binary, value: Value) {
        let so_far = self.b.get(var);
        let combined = self.b.binary(op, so_far, value);
        self.b.set(var, combined);
    }

    fn new_vars(&mut self) -> Vec<(Var, Type)> {
        // Many variables overflow the registers, and few steps with them make chains and cycles of moves.
        let most = if self.rng.u8(..12) == 0 { 80 } else { self.steps.min(24) };
        let count = self.rng.usize(1..=most);
        let new_var = |_| {
            let ty = self.any_type();
            let initial = self.pick(ty);
            (self.b.var(initial), ty)
        };
        (0..count).map(new_var).collect()
    }

    fn read(&mut self, vars: &[(Var, Type)]) {
        for &(var, _) in vars {
            self.pool.push(self.b.get(var));
        }
    }

    /// A block that reads some variables and sets most of them.
    fn update(&mut self, vars: &[(Var, Type)], depth: usize) {
        self.scoped(|this| {
            this.read(vars);
            this.block(depth + 1);
            for &(var, ty) in vars {
                if this.rng.u8(..5) != 0 {
                    let value = this.pick(ty);
                    this.b.set(var, value);
                }
            }
        });
    }

    /// Stores a function of a counter that its range may or may not decide.
    fn follow_counter(&mut self, count: Value) {
        use Binary::{Add, Max, MaxUnsigned, Min, MinUnsigned, Mul, Sub};
        use Comparison::{Eq, Le, LeUnsigned, Lt, LtUnsigned, Ne};
        let (ty, mut value) = (self.b.type_of(count), count);
        for _ in 0..self.rng.u8(..5) {
            let bits = if self.rng.u8(..5) == 0 { self.bits(ty) } else { self.rng.i64(-3..4) as u64 };
            let constant = self.b.constant(ty, bits);
            let other = self.choose(&[constant, constant, count]);
            let [a, b] = self.choose(&[[value, other], [other, value]]);
            let (op, comparison) = (
                self.choose(&[Add, Sub, Mul, Min, Max, MinUnsigned, MaxUnsigned]),
                self.choose(&[Eq, Ne, Lt, Le, LtUnsigned, LeUnsigned]),
            );
            let (result, mask) = (self.b.binary(op, a, b), self.b.compare(comparison, a, b));
            value = if self.rng.bool() { result } else { self.b.select(mask, result, a) };
        }
        self.pool.push(value);
        self.store(value);
    }

    fn counted_loop(&mut self, depth: usize) {
        let vars = self.new_vars();
        let start = self.b.index_const(self.rng.i64(-1..2));
        let [count, limit] = [self.rng.i64(0..4), 3].map(|bound| self.b.index_const(bound));
        let unknown = self.any_index();
        let end = if self.rng.bool() { count } else { self.b.index_binary(IndexBinary::Min, unknown, limit) };
        let counter = self.b.begin_for();
        self.scoped(|this| {
            let ty = this.integer_type();
            let count = this.b.splat(ty, counter);
            this.follow_counter(count);
            this.update(&vars, depth);
        });
        self.b.end_for(counter, start, end);
        self.read(&vars);
    }

    fn uniform_branch(&mut self, depth: usize) {
        let vars = self.new_vars();
        let (ty, index) = (self.integer_type(), self.any_index());
        let (number, limit) = (self.b.splat(ty, index), self.b.int(ty, 2));
        let condition = self.b.compare(Comparison::Lt, number, limit);
        let [then, otherwise] = [(); 2].map(|()| {
            let arm = self.b.begin_arm();
            if self.rng.u8(..4) != 0 {
                self.update(&vars, depth);
            }
            self.b.end_arm(arm)
        });
        self.b.branch(condition, then, otherwise);
        self.read(&vars);
    }

    /// Changes some variables in the lanes of a mask.
    fn update_where(&mut self, vars: &[(Var, Type)], mask: Value) {
        self.scoped(|this| {
            this.read(vars);
            (0..this.rng.usize(..=this.steps)).for_each(|_| this.operation());
            for &(var, ty) in vars {
                let (new, old) = (this.pick(ty), this.b.get(var));
                let value = this.b.select(mask, new, old);
                this.b.set(var, value);
            }
        });
    }

    fn rare_branch(&mut self) {
        let (vars, ty) = (self.new_vars(), self.any_type().mask());
        let condition = self.pick(ty);
        let arm = self.b.begin_arm();
        self.update_where(&vars, condition);
        let then = self.b.end_arm(arm);
        self.b.rare_branch(condition, then);
        self.read(&vars);
    }

    /// A loop that each lane leaves in its own time.
    fn while_loop(&mut self) {
        let (vars, ty) = (self.new_vars(), self.integer_type());
        let [zero, one, three] = [0, 1, 3].map(|number| self.b.int(ty, number));
        let passes = self.pick(ty);
        let passes = self.b.and(passes, three);
        let passes = self.b.var(passes);
        self.b.begin_block();
        let left = self.b.get(passes);
        let condition = self.b.compare(Comparison::Lt, zero, left);
        self.b.begin_block();
        self.update_where(&vars, condition);
        let left = self.b.sub(left, one);
        self.b.set(passes, left);
        self.b.end_while(condition);
        self.read(&vars);
    }

    /// A loop that all lanes leave together, whose test also sets variables.
    fn uniform_while_loop(&mut self, depth: usize) {
        let (vars, ty) = (self.new_vars(), self.integer_type());
        let [first, one, limit] = [self.rng.i64(-2..2), 1, self.rng.i64(-1..3)].map(|number| self.b.int(ty, number));
        let passes = self.b.var(first);
        self.scoped(|this| {
            this.b.begin_block();
            this.read(&vars);
            if this.rng.bool() {
                this.update(&vars, depth);
            }
            let count = this.b.get(passes);
            let condition = this.b.compare(Comparison::Lt, count, limit);
            this.b.begin_block();
            this.follow_counter(count);
            this.update(&vars, depth);
            let next = this.b.add(count, one);
            this.b.set(passes, next);
            this.b.end_while(condition);
        });
        self.read(&vars);
    }

    /// An index that is the same at every position.
    fn any_index(&mut self) -> Index {
        use IndexBinary::{Add, Div, Max, Min, Mul, Sub};
        let leaf = |this: &mut Self| match this.rng.u8(..5) {
            0 => this.row.unwrap_or_else(|| this.b.index(IndexOp::Begin)),
            1 => this.b.index(IndexOp::End),
            2 => {
                let ty = this.integer_type();
                let value = this.load_uniform(ty);
                this.b.index(IndexOp::FirstLane(value))
            }
            _ => {
                let bits = this.bits(Type::I64);
                this.b.index_const(bits as i64)
            }
        };
        (0..self.rng.u8(..4)).fold(leaf(self), |index, _| match self.choose(&[Add, Sub, Mul, Div, Min, Max]) {
            Div => {
                let divisor = (self.bits(Type::I64) as i64).saturating_abs().max(1);
                let [zero, divisor] = [0, divisor].map(|number| self.b.index_const(number));
                let dividend = self.b.index_binary(Max, index, zero);
                self.b.index_binary(Div, dividend, divisor)
            }
            op => {
                let other = leaf(self);
                if self.rng.bool() {
                    self.b.index_binary(op, index, other)
                } else {
                    self.b.index_binary(op, other, index)
                }
            }
        })
    }
}
