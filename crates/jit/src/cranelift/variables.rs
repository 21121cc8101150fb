//! Variables, and the folding of their lanes.

use cranelift_codegen::ir::{self, InstBuilder};
use cranelift_frontend::{FunctionBuilder, Variable};
use pjrt_cpu_kernel_ir::{Statement, Value, Var};
use smallvec::SmallVec;

use super::translator::{Held, Parts, Pass, Translator, lanes_per_vector, scalar_type, vector_type};
use crate::analysis::{Facts, Shapes};

pub struct Storage {
    scalar: Variable,
    /// None if its lanes are always alike.
    vectors: SmallVec<[Variable; 8]>,
}

impl Storage {
    pub fn declare_all(b: &mut FunctionBuilder, facts: &Facts, shapes: &Shapes) -> Vec<Storage> {
        let declare = |(var, &ty)| {
            let parts = if facts.var_varies(var) { shapes.of_var(var).parts(ty) } else { 0 };
            let scalar = b.declare_var(scalar_type(ty));
            Storage { scalar, vectors: (0..parts).map(|_| b.declare_var(vector_type(ty))).collect() }
        };
        (0..).map(Var).zip(&facts.kernel.var_types).map(declare).collect()
    }
}

impl Translator<'_> {
    /// The vectors of a variable from the present pass on, or none if it is a scalar there.
    fn vectors_of(&self, var: Var) -> SmallVec<[Variable; 8]> {
        let vectors = &self.vars[var.0 as usize].vectors;
        match (self.facts.is_outer(var), self.pass.lanes) {
            (true, _) => {
                vectors.get(self.pass.skipped / lanes_per_vector(self.facts.var_type(var))..).unwrap_or_default().into()
            }
            (false, 1) => SmallVec::new(),
            (false, _) => vectors.clone(),
        }
    }

    pub fn get_vectors(&mut self, var: Var) -> Parts {
        let count = self.pass.parts(self.facts.var_type(var));
        self.vectors_of(var)[..count].iter().map(|&part| self.b.use_var(part)).collect()
    }

    /// Of a variable whose lanes are alike, or in a pass of one lane.
    pub fn get_scalar(&mut self, var: Var) -> ir::Value {
        let Storage { scalar, ref vectors } = self.vars[var.0 as usize];
        match vectors.first().filter(|_| self.facts.is_outer(var) || self.pass.lanes > 1) {
            None => self.b.use_var(scalar),
            Some(&first) => {
                let first = self.b.use_var(first);
                self.extract(&[first], self.facts.var_type(var), 0)
            }
        }
    }

    pub fn set(&mut self, var: Var, value: Value) {
        let (ty, vectors) = (self.facts.var_type(var), self.vectors_of(var));
        if vectors.is_empty() {
            let scalar = self.lane(value, 0);
            return self.b.def_var(self.vars[var.0 as usize].scalar, scalar);
        }
        let mut parts;
        if !self.is_in_lanes {
            let outside = std::mem::replace(&mut self.pass, Pass::of(self.shapes.of_var(var).lanes()));
            (parts, self.pass) = (self.vectors(value), outside);
        } else if self.pass.lanes == 1 {
            let (first, scalar) = (self.b.use_var(vectors[0]), self.lane(value, 0));
            let scalar = self.as_lane(scalar, ty);
            parts = Parts::from_elem(self.b.ins().insertlane(first, scalar, 0), 1);
        } else {
            parts = self.vectors(value);
            if let Some(active) = self.facts.is_outer(var).then(|| self.active_in_last(ty)).flatten() {
                let last = parts.len() - 1;
                let old = self.b.use_var(vectors[last]);
                parts[last] = self.select(active, parts[last], old);
            }
        }
        vectors.into_iter().zip(parts).for_each(|(part, vector)| self.b.def_var(part, vector));
    }

    /// Halves the lanes that count again and again, until only the first does.
    pub fn fold_lanes(&mut self, pairs: &[(Var, Value)], body: &[Statement]) {
        let Some(&(first, _)) = pairs.first().filter(|_| self.facts.has_lane_loop) else { return };
        let (outside, shape) = (self.pass, self.shapes.of_var(first));
        self.is_in_lanes = true;
        for distance in (0..shape.lanes().ilog2()).rev().map(|power| 1 << power) {
            self.pass = Pass::of(shape.group_lanes.max(distance));
            for &(var, other) in pairs {
                let (ty, own) = (self.facts.var_type(var), self.vectors_of(var));
                let (count, width) = (self.pass.parts(ty), lanes_per_vector(ty));
                let parts = match distance / width {
                    0 => {
                        let vector = self.b.use_var(own[0]);
                        Parts::from_elem(self.permute(vector, vector, ty, &|lane| lane ^ distance), count)
                    }
                    skipped => (0..count).map(|part| self.b.use_var(own[skipped + part % skipped])).collect(),
                };
                self.values[other.0 as usize] = Some(Held::Vectors(parts));
            }
            self.block(body);
        }
        for &(var, _) in pairs {
            let (ty, own) = (self.facts.var_type(var), self.vectors_of(var));
            let first = self.b.use_var(own[0]);
            let outcome = self.permute(first, first, ty, &|_| 0);
            own.into_iter().for_each(|part| self.b.def_var(part, outcome));
        }
        (self.pass, self.is_in_lanes) = (outside, false);
    }
}
