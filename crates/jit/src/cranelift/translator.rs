//! The state of a translation, and how lanes are held.

use cranelift_codegen::ir::{self, AbiParam, InstBuilder, MemFlagsData, Signature, StackSlot, types};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use pjrt_cpu_kernel_ir::{Op, Type, Value};
use smallvec::SmallVec;

use super::frame::Frame;
use super::indices::Sum;
use super::invariants::Invariants;
use super::variables::Storage;
use super::{ENTRY_CONVENTION, MACHINE, VECTOR_BYTES};
use crate::Result;
use crate::analysis::{Facts, Needed, Outcome, Ranges, Shapes, WaitingStores};

pub type Parts = SmallVec<[ir::Value; 8]>;

/// The lanes of a value. A mask is an `I8` of 0 or 1 as a scalar, and has lanes of equal bits as a vector.
#[derive(Clone)]
pub enum Held {
    /// Made anew at each use, so that it takes no register between them.
    Constant(u64),
    /// The number in every lane, or in the only one.
    Scalar(ir::Value),
    /// The lanes of the present pass.
    Vectors(Parts),
    /// All the lanes of a value from outside lane loops.
    Outer(Parts),
}

/// The lanes that the present statement works on. One lane is a scalar. The rest of a last vector holds anything.
#[derive(Clone, Copy)]
pub struct Pass {
    /// The lanes of outer values and variables that come before them.
    pub skipped: usize,
    pub lanes: usize,
}

impl Pass {
    pub const fn of(lanes: usize) -> Self {
        Self { skipped: 0, lanes }
    }

    pub fn parts(self, ty: Type) -> usize {
        self.lanes.div_ceil(lanes_per_vector(ty))
    }

    /// The lanes in use in the last vector of a value, unless that is full.
    pub fn last_lanes(self, ty: Type) -> Option<usize> {
        Some(self.lanes % lanes_per_vector(ty)).filter(|&lanes| lanes > 0)
    }
}

pub struct Translator<'a> {
    pub b: FunctionBuilder<'a>,
    pub facts: &'a Facts<'a>,
    pub target: &'a dyn TargetIsa,
    pub ranges: Ranges,
    pub shapes: Shapes,
    pub pass: Pass,
    /// Whether a lane loop or a fold is open.
    pub is_in_lanes: bool,
    /// How many loops of the machine code are open.
    pub depth: usize,
    pub values: Vec<Option<Held>>,
    pub indices: Vec<Sum>,
    pub vars: Vec<Storage>,
    pub arguments: [ir::Value; 3],
    pub invariants: Invariants,
    pub frame: Frame,
    pub waiting: WaitingStores,
    /// Where a masked load is to read.
    pub readable: Variable,
    /// The address of the function through which the host is called.
    pub relay: usize,
}

/// The function of a kernel.
pub fn translate(facts: &Facts, target: &dyn TargetIsa, relay: usize) -> Result<ir::Function> {
    let kernel = facts.kernel;
    let mut function = ir::Function::new();
    function.signature = Signature::new(ENTRY_CONVENTION.unwrap_or(target.default_call_conv()));
    function.signature.params = vec![AbiParam::new(types::I64); 3];
    let mut context = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut function, &mut context);
    // The entry fills the table of constants, so it is written last.
    let [entry, start] = [(); 2].map(|()| b.create_block());
    b.func.layout.append_block(entry);
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(start);
    let shapes = Shapes::of(facts, &Needed::of(kernel), MACHINE);
    let mut translator = Translator {
        vars: Storage::declare_all(&mut b, facts, &shapes),
        arguments: [0, 1, 2].map(|i| b.block_params(entry)[i]),
        readable: b.declare_var(types::I64),
        b,
        facts,
        target,
        ranges: Ranges::of(facts),
        pass: Pass::of(if facts.has_lane_loop { shapes.outside.lanes() } else { 1 }),
        shapes,
        is_in_lanes: false,
        depth: 0,
        values: vec![None; kernel.value_types.len()],
        indices: vec![Sum::constant(0); kernel.index_count],
        invariants: Invariants::default(),
        frame: Frame::default(),
        waiting: WaitingStores::default(),
        relay,
    };
    translator.block(&kernel.body);
    translator.b.ins().return_(&[]);
    translator.enter(entry);
    translator.fill_constants();
    translator.b.ins().jump(start, &[]);
    translator.b.seal_block(start);
    translator.frame.check()?;
    translator.b.finalize(target.frontend_config());
    Ok(function)
}

pub fn scalar_type(ty: Type) -> ir::Type {
    match ty {
        Type::I32 => types::I32,
        Type::I64 => types::I64,
        Type::F32 => types::F32,
        Type::F64 => types::F64,
        Type::Mask32 | Type::Mask64 => types::I8,
    }
}

pub fn vector_type(ty: Type) -> ir::Type {
    match ty {
        Type::I32 | Type::Mask32 => types::I32X4,
        Type::I64 | Type::Mask64 => types::I64X2,
        Type::F32 => types::F32X4,
        Type::F64 => types::F64X2,
    }
}

pub fn lanes_per_vector(ty: Type) -> usize {
    8 * VECTOR_BYTES / ty.bits() as usize
}

impl Translator<'_> {
    pub fn int(&mut self, ty: ir::Type, value: i64) -> ir::Value {
        self.b.ins().iconst(ty, (value as u64 & (u64::MAX >> (64 - ty.bits()))) as i64)
    }

    pub fn type_in_ir(&self, value: ir::Value) -> ir::Type {
        self.b.func.dfg.value_type(value)
    }

    pub fn bitcast(&mut self, value: ir::Value, to: ir::Type) -> ir::Value {
        if self.type_in_ir(value) == to {
            return value;
        }
        self.b.ins().bitcast(to, MemFlagsData::new().with_endianness(ir::Endianness::Little), value)
    }

    pub fn held(&self, value: Value) -> &Held {
        self.values[value.0 as usize].as_ref().expect("a value is defined before it is used")
    }

    pub fn constant_of(&self, value: Value) -> Option<u64> {
        if let Held::Constant(bits) = *self.held(value) { Some(bits) } else { None }
    }

    /// Whether a value's lanes may differ in the present pass.
    pub fn is_in_vectors(&self, value: Value) -> bool {
        self.pass.lanes > 1 && self.facts.varies(value)
    }

    /// One lane of a value.
    pub fn lane(&mut self, value: Value, lane: usize) -> ir::Value {
        let (ty, skipped) = (self.facts.type_of(value), self.pass.skipped);
        match self.held(value).clone() {
            Held::Constant(bits) => self.scalar_constant(ty, bits),
            Held::Scalar(scalar) => scalar,
            Held::Vectors(parts) => self.extract(&parts, ty, lane),
            Held::Outer(parts) => self.extract(&parts, ty, skipped + lane),
        }
    }

    /// The present lanes of a value as vectors.
    pub fn vectors(&mut self, value: Value) -> Parts {
        let ty = self.facts.type_of(value);
        let count = self.pass.parts(ty);
        match *self.held(value) {
            Held::Constant(bits) => Parts::from_elem(self.vector_constant(ty, bits), count),
            Held::Scalar(scalar) => Parts::from_elem(self.spread(scalar, ty), count),
            Held::Vectors(ref parts) => parts[..count].into(),
            Held::Outer(ref parts) => parts[self.pass.skipped / lanes_per_vector(ty)..][..count].into(),
        }
    }

    pub fn extract(&mut self, parts: &[ir::Value], ty: Type, lane: usize) -> ir::Value {
        let width = lanes_per_vector(ty);
        let scalar = self.b.ins().extractlane(parts[lane / width], (lane % width) as u8);
        if ty.is_mask() { self.b.ins().icmp_imm_s(ir::condcodes::IntCC::NotEqual, scalar, 0) } else { scalar }
    }

    pub fn as_lane(&mut self, scalar: ir::Value, ty: Type) -> ir::Value {
        if ty.is_mask() { self.b.ins().bmask(scalar_type(ty.integer()), scalar) } else { scalar }
    }

    pub fn splat(&mut self, scalar: ir::Value, ty: Type) -> ir::Value {
        let lane = self.as_lane(scalar, ty);
        self.b.ins().splat(vector_type(ty), lane)
    }

    /// The vector that starts at lane `first`, made of one scalar for each lane.
    pub fn part_by_lanes(
        &mut self,
        ty: Type,
        first: usize,
        scalar_of: &mut dyn FnMut(&mut Self, usize) -> ir::Value,
    ) -> ir::Value {
        let scalar = scalar_of(self, first);
        (1..lanes_per_vector(ty).min(self.pass.lanes - first)).fold(self.splat(scalar, ty), |vector, lane| {
            let scalar = scalar_of(self, first + lane);
            let scalar = self.as_lane(scalar, ty);
            self.b.ins().insertlane(vector, scalar, lane as u8)
        })
    }

    pub fn lane_by_lane(&mut self, ty: Type, scalar_of: &mut dyn FnMut(&mut Self, usize) -> ir::Value) -> Parts {
        let firsts = (0..self.pass.lanes).step_by(lanes_per_vector(ty));
        firsts.map(|first| self.part_by_lanes(ty, first, scalar_of)).collect()
    }

    /// Puts the present lanes of a value in a slot, from which single lanes are quicker to get than from vectors.
    pub fn lay_out(&mut self, value: Value, slot: StackSlot) {
        for (part, vector) in self.vectors(value).into_iter().enumerate() {
            self.b.ins().stack_store(types::I64, vector, slot, (part * VECTOR_BYTES) as i32);
        }
    }

    pub fn define(&mut self, value: Value, op: Op) {
        let ty = self.facts.type_of(value);
        let held = match (op, self.ranges.value(value)) {
            (Op::Const(bits), _) | (_, Some(Outcome::Constant(bits))) => Held::Constant(bits),
            (_, Some(Outcome::Same(operand))) => self.held(operand).clone(),
            _ if self.is_in_vectors(value) => {
                let parts = self.vector_op(op, ty);
                let parts =
                    parts.unwrap_or_else(|| self.lane_by_lane(ty, &mut |this, lane| this.scalar_op(op, ty, lane)));
                if self.is_in_lanes { Held::Vectors(parts) } else { Held::Outer(parts) }
            }
            _ => Held::Scalar(self.scalar_op(op, ty, 0)),
        };
        self.values[value.0 as usize] = Some(held);
    }
}
