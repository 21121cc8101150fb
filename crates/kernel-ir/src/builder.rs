//! Builds kernels, and shares equal pure operations on the way.

use rustc_hash::FxHashMap;

use crate::{
    Address, Binary, Block, Comparison, Conversion, Index, IndexBinary, IndexOp, Kernel, Op, Routine, Statement, Type,
    Unary, Value, Var,
};

/// A block that is still being written.
#[derive(Default)]
struct Scope {
    statements: Block,
    /// Whether it is the test of a [`Statement::While`].
    is_test: bool,
    values: FxHashMap<(Op, Type), Value>,
    indices: FxHashMap<IndexOp, Index>,
}

/// Builds a [`Kernel`].
///
/// A pure operation goes into the outermost open block in which its operands are defined, so loop invariants are
/// hoisted as they are written. Masks are resized to the width that their user needs.
pub struct Builder {
    kernel: Kernel,
    scopes: Vec<Scope>,
    value_depths: Vec<usize>,
    index_depths: Vec<usize>,
    value_constants: FxHashMap<Value, u64>,
    index_constants: FxHashMap<Index, i64>,
    /// The depth of the open lane loop.
    lane_depth: usize,
    /// The depth of the innermost open branch. Only constants leave it, so that a branch not taken costs nothing.
    branch_depth: usize,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

macro_rules! binary_shorthands {
    ($($method:ident $op:ident,)*) => {$(
        #[doc = concat!("[`Binary::", stringify!($op), "`].")]
        pub fn $method(&mut self, a: Value, b: Value) -> Value {
            self.binary(Binary::$op, a, b)
        }
    )*};
}

impl Builder {
    /// A builder of an empty kernel.
    pub fn new() -> Self {
        Self {
            kernel: Kernel::default(),
            scopes: vec![Scope::default()],
            value_depths: Vec::new(),
            index_depths: Vec::new(),
            value_constants: FxHashMap::default(),
            index_constants: FxHashMap::default(),
            lane_depth: 0,
            branch_depth: 0,
        }
    }

    /// The finished kernel. `lane_run` is [`Kernel::lane_run`].
    pub fn finish(mut self, lane_run: usize) -> Kernel {
        Kernel { body: self.close(), lane_run, ..self.kernel }
    }

    /// The type of a value.
    pub fn type_of(&self, value: Value) -> Type {
        self.kernel.value_types[value.0 as usize]
    }

    /// The bits of a value that is a constant.
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        self.value_constants.get(&value).copied()
    }

    /// The number of blocks that are open, not counting the kernel's own.
    pub fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    /// The depth of the block that defines a value.
    pub fn depth_of(&self, value: Value) -> usize {
        self.value_depths[value.0 as usize]
    }

    /// The depth of the block that defines an index.
    pub fn depth_of_index(&self, index: Index) -> usize {
        self.index_depths[index.0 as usize]
    }

    /// These bits in every lane.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let bits = if ty.bits() == 32 { bits & u64::from(u32::MAX) } else { bits };
        let value = self.pure(0, Op::Const(bits), ty);
        self.value_constants.insert(value, bits);
        value
    }

    /// An integer in every lane of an `I32` or `I64`.
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.constant(ty, value as u64)
    }

    /// The nearest number in every lane of an `F32` or `F64`.
    pub fn float(&mut self, ty: Type, value: f64) -> Value {
        self.constant(ty, if ty == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    /// An index in every lane of an `I32` or `I64`.
    pub fn splat(&mut self, ty: Type, index: Index) -> Value {
        match self.index_constants.get(&index) {
            Some(&value) => self.int(ty, value),
            None => self.pure(self.depth_of_index(index).max(self.branch_depth), Op::Splat(index), ty),
        }
    }

    /// Each lane's number.
    pub fn lane_number(&mut self, ty: Type) -> Value {
        self.pure(self.lane_depth.max(self.branch_depth), Op::LaneNumber, ty)
    }

    /// A function of one value.
    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        self.hoisted(&[a], Op::Unary(op, a), self.type_of(a))
    }

    /// A function of two values of one type, or of two masks of any width.
    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        let b = if ty.is_mask() { self.mask_for(ty, b) } else { b };
        debug_assert_eq!(ty, self.type_of(b), "operands of {op:?}");
        self.hoisted(&[a, b], Op::Binary(op, a, b), ty)
    }

    binary_shorthands! { add Add, sub Sub, mul Mul, div Div, and And, or Or, xor Xor, }

    /// A shift by a constant amount.
    pub fn shift(&mut self, op: Binary, a: Value, amount: u32) -> Value {
        let amount = self.int(self.type_of(a), amount.into());
        self.binary(op, a, amount)
    }

    /// `a * b + c`, rounded once.
    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        self.hoisted(&[a, b, c], Op::Fma(a, b, c), self.type_of(a))
    }

    /// Calls a routine for each lane.
    pub fn routine(&mut self, routine: Routine, a: Value, b: Value) -> Value {
        self.hoisted(&[a, b], Op::Call(routine, a, b), self.type_of(a))
    }

    /// A mask that tells where a relation holds.
    pub fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> Value {
        debug_assert_eq!(self.type_of(a), self.type_of(b), "operands of {comparison:?}");
        self.hoisted(&[a, b], Op::Compare(comparison, a, b), self.type_of(a).mask())
    }

    /// A choice in each lane.
    pub fn select(&mut self, mask: Value, on_true: Value, on_false: Value) -> Value {
        let ty = self.type_of(on_true);
        let on_false = if ty.is_mask() { self.mask_for(ty, on_false) } else { on_false };
        debug_assert_eq!(ty, self.type_of(on_false), "operands of select");
        match self.as_constant(mask) {
            Some(0) => on_false,
            Some(_) => on_true,
            None => {
                let mask = self.mask_for(ty, mask);
                self.hoisted(&[mask, on_true, on_false], Op::Select(mask, on_true, on_false), ty)
            }
        }
    }

    /// A value as another type, or the value itself if it has that type.
    pub fn convert(&mut self, conversion: Conversion, a: Value, to: Type) -> Value {
        match self.as_constant(a) {
            _ if self.type_of(a) == to => a,
            Some(bits) if conversion == Conversion::Bitcast || to.is_mask() => self.constant(to, bits),
            _ => self.hoisted(&[a], Op::Convert(conversion, a), to),
        }
    }

    /// The same bits as another type of the same width.
    pub fn bitcast(&mut self, a: Value, to: Type) -> Value {
        self.convert(Conversion::Bitcast, a, to)
    }

    /// Reads memory that the kernel may also write, here and now.
    pub fn load(&mut self, address: Address, mask: Option<Value>) -> Value {
        let ty = address.memory.lane_type();
        let mask = mask.map(|mask| self.mask_for(ty, mask));
        self.define(self.depth(), Op::Load(address, mask), ty)
    }

    /// Reads memory at a different offset in each lane.
    pub fn gather(&mut self, address: Address, offsets: Value, mask: Option<Value>) -> Value {
        let ty = address.memory.lane_type();
        let mask = mask.map(|mask| self.mask_for(ty, mask));
        self.define(self.depth(), Op::Gather(address, offsets, mask), ty)
    }

    /// Writes memory.
    pub fn store(&mut self, address: Address, value: Value, mask: Option<Value>) {
        debug_assert_eq!(address.memory.lane_type(), self.type_of(value), "stored value");
        let mask = mask.map(|mask| self.mask_for(self.type_of(value), mask));
        self.push(Statement::Store(address, value, mask));
    }

    /// A new variable, set to a value.
    pub fn var(&mut self, initial: Value) -> Var {
        let var = Var(self.kernel.var_types.len() as u32);
        self.kernel.var_types.push(self.type_of(initial));
        self.set(var, initial);
        var
    }

    /// The present contents of a variable.
    pub fn get(&mut self, var: Var) -> Value {
        self.define(self.depth(), Op::Get(var), self.kernel.var_types[var.0 as usize])
    }

    /// Sets a variable.
    pub fn set(&mut self, var: Var, value: Value) {
        let ty = self.kernel.var_types[var.0 as usize];
        let value = if ty.is_mask() { self.mask_for(ty, value) } else { value };
        debug_assert_eq!(ty, self.type_of(value), "value of a variable");
        self.push(Statement::Set(var, value));
    }

    /// Defines an index.
    pub fn index(&mut self, op: IndexOp) -> Index {
        let depth = match op {
            IndexOp::Binary(_, a, b) => self.depth_of_index(a).max(self.depth_of_index(b)),
            IndexOp::FirstLane(value) => self.depth_of(value),
            _ => 0,
        };
        let depth = self.past_test(depth);
        let known = self.scopes[depth].indices.get(&op).filter(|_| !matches!(op, IndexOp::Local(_)));
        if let Some(&index) = known {
            return index;
        }
        let index = self.new_index(depth);
        self.scopes[depth].statements.push(Statement::LetIndex(index, op));
        self.scopes[depth].indices.insert(op, index);
        if let IndexOp::Const(value) = op {
            self.index_constants.insert(index, value);
        }
        index
    }

    /// A constant index.
    pub fn index_const(&mut self, value: i64) -> Index {
        self.index(IndexOp::Const(value))
    }

    /// A function of two indices, with the obvious cases folded.
    pub fn index_binary(&mut self, op: IndexBinary, a: Index, b: Index) -> Index {
        use IndexBinary::{Add, Div, Max, Min, Mul, Sub};
        match (op, self.index_constants.get(&a).copied(), self.index_constants.get(&b).copied()) {
            (_, Some(a), Some(b)) => self.index_const(match op {
                Add => a.wrapping_add(b),
                Sub => a.wrapping_sub(b),
                Mul => a.wrapping_mul(b),
                Div => a / b,
                Min => a.min(b),
                Max => a.max(b),
            }),
            (Add | Sub, _, Some(0)) | (Mul | Div, _, Some(1)) => a,
            (Add, Some(0), _) | (Mul, Some(1), _) => b,
            _ => self.index(IndexOp::Binary(op, a, b)),
        }
    }

    /// Opens the test of a [`Statement::While`], or its body if the test is open.
    pub fn begin_block(&mut self) {
        self.scopes.push(Scope { is_test: !self.scopes[self.depth()].is_test, ..Scope::default() });
    }

    /// Opens the body of a loop, and returns its counter.
    pub fn begin_for(&mut self) -> Index {
        self.scopes.push(Scope::default());
        self.new_index(self.depth())
    }

    /// Closes the body that [`Builder::begin_for`] opened.
    pub fn end_for(&mut self, counter: Index, start: Index, end: Index) {
        let body = self.close();
        self.push(Statement::For { counter, start, end, body });
    }

    /// Opens the body of a lane loop, and returns its counter.
    pub fn begin_for_lanes(&mut self) -> Index {
        debug_assert_eq!(self.lane_depth, 0, "lane loops do not nest");
        self.lane_depth = self.depth() + 1;
        self.begin_for()
    }

    /// Closes the body that [`Builder::begin_for_lanes`] opened.
    pub fn end_for_lanes(&mut self, counter: Index, start: Index, end: Index) {
        self.lane_depth = 0;
        let body = self.close();
        self.push(Statement::ForLanes { counter, start, end, body });
    }

    /// Opens the body of a fold of lanes, and returns each variable with the value that holds its other lanes.
    pub fn begin_fold_lanes(&mut self, vars: &[Var]) -> Vec<(Var, Value)> {
        self.scopes.push(Scope::default());
        vars.iter().map(|&var| (var, self.new_value(self.depth(), self.kernel.var_types[var.0 as usize]))).collect()
    }

    /// Closes the body that [`Builder::begin_fold_lanes`] opened.
    pub fn end_fold_lanes(&mut self, pairs: Vec<(Var, Value)>) {
        let body = self.close();
        self.push(Statement::FoldLanes { pairs, body });
    }

    /// Opens one arm of a branch. The token goes to [`Builder::end_arm`].
    pub fn begin_arm(&mut self) -> usize {
        self.scopes.push(Scope::default());
        std::mem::replace(&mut self.branch_depth, self.scopes.len() - 1)
    }

    /// Closes an arm, and returns its statements for [`Builder::branch`].
    pub fn end_arm(&mut self, token: usize) -> Block {
        self.branch_depth = token;
        self.close()
    }

    /// Adds a [`Statement::If`].
    pub fn branch(&mut self, condition: Value, then: Block, otherwise: Block) {
        self.push(Statement::If { condition, then, otherwise, rare: false });
    }

    /// Adds a [`Statement::If`] with one arm, which is seldom taken.
    pub fn rare_branch(&mut self, condition: Value, then: Block) {
        self.push(Statement::If { condition, then, otherwise: Block::new(), rare: true });
    }

    /// Runs `write` in the outermost block that has the operands. What it writes must depend on nothing else.
    pub(crate) fn hoist(&mut self, operands: &[Value], write: impl FnOnce(&mut Self) -> Value) -> Value {
        let inner = self.scopes.split_off(self.past_test(self.depth_for(operands)) + 1);
        let value = write(self);
        self.scopes.extend(inner);
        value
    }

    /// How many values there are so far.
    pub fn value_count(&self) -> usize {
        self.kernel.value_types.len()
    }

    /// Adds a [`Statement::Poll`].
    pub fn poll(&mut self, status: Index) {
        self.push(Statement::Poll(status));
    }

    /// Closes two blocks, the test of a [`Statement::While`] and the body that was opened inside it.
    pub fn end_while(&mut self, condition: Value) {
        let body = self.close();
        let test = self.close();
        self.push(Statement::While { test, condition, body });
    }

    fn mask_for(&mut self, ty: Type, mask: Value) -> Value {
        debug_assert!(self.type_of(mask).is_mask(), "a mask is expected");
        self.convert(Conversion::Resize, mask, ty.mask())
    }

    fn close(&mut self) -> Block {
        self.scopes.pop().expect("a block is open").statements
    }

    fn push(&mut self, statement: Statement) {
        self.scopes.last_mut().expect("a block is open").statements.push(statement);
    }

    fn hoisted(&mut self, operands: &[Value], op: Op, ty: Type) -> Value {
        self.pure(self.depth_for(operands), op, ty)
    }

    fn depth_for(&self, operands: &[Value]) -> usize {
        operands.iter().map(|&operand| self.depth_of(operand)).fold(self.branch_depth, usize::max)
    }

    /// What a loop's body computes stays out of its test, which runs once more and must keep the old state alive.
    fn past_test(&self, depth: usize) -> usize {
        depth + usize::from(self.scopes[depth].is_test && depth < self.depth())
    }

    fn pure(&mut self, depth: usize, op: Op, ty: Type) -> Value {
        let depth = self.past_test(depth);
        if let Some(&value) = self.scopes[depth].values.get(&(op, ty)) {
            return value;
        }
        let value = self.define(depth, op, ty);
        self.scopes[depth].values.insert((op, ty), value);
        value
    }

    fn define(&mut self, depth: usize, op: Op, ty: Type) -> Value {
        let value = self.new_value(depth, ty);
        self.scopes[depth].statements.push(Statement::Let(value, op));
        value
    }

    fn new_value(&mut self, depth: usize, ty: Type) -> Value {
        self.kernel.value_types.push(ty);
        self.value_depths.push(depth);
        Value(self.value_depths.len() as u32 - 1)
    }

    fn new_index(&mut self, depth: usize) -> Index {
        self.kernel.index_count += 1;
        self.index_depths.push(depth);
        Index(self.index_depths.len() as u32 - 1)
    }
}
