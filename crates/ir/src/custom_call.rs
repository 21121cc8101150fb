//! Calls of routines that the IR does not define.

use crate::{Dims, ElementType, Factors, Literal, Scalar, Shape};

/// A typed attribute of a custom call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    /// A number or a boolean, as a literal of rank 0.
    Scalar(Literal),
    /// An array of numbers or booleans.
    Array(Literal),
    /// A string, which need not be UTF-8.
    String(Vec<u8>),
    /// Named attributes, sorted by name.
    Dictionary(Vec<(String, Attribute)>),
}

/// The attributes of a custom call. The computations that it names are the instruction's regions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CustomCall {
    /// The name of the routine.
    pub target: String,
    /// XLA's `CustomCallApiVersion`. It is 4 for the typed FFI, also where JAX hides that in `mhlo.backend_config`.
    pub api_version: u32,
    /// The typed attributes, sorted by name.
    pub attributes: Vec<(String, Attribute)>,
    /// The untyped configuration of the older calling conventions.
    pub opaque: Vec<u8>,
    /// Whether the call must run, and in program order, even if nothing uses its results.
    pub has_side_effect: bool,
    /// The minor-to-major order in which the routine wants each operand. Empty if all are row-major.
    pub operand_layouts: Vec<Dims>,
    /// The minor-to-major order in which the routine writes each result. Empty if all are row-major.
    pub result_layouts: Vec<Dims>,
    /// Pairs of an operand and a result that the routine expects in one buffer.
    pub aliases: Vec<(usize, usize)>,
    /// The partition that makes the call, where only one does.
    pub partition: usize,
    /// How its arrays may be cut. Without any, it needs them whole.
    pub factors: Factors,
}

impl CustomCall {
    /// The target of JAX's `custom_partitioning`. Only the client knows what it computes.
    pub const PARTITIONED_BY_CLIENT: &str = "CustomSPMDPartitioning";

    /// The target of `outfeed` and, with the attribute `channel`, of `send`. It takes arrays and a token.
    pub const TO_HOST: &str = "pjrt_rust_cpu.to_host";

    /// The target of `infeed` and, with the attribute `channel`, of `recv`. It gives arrays and a token.
    pub const FROM_HOST: &str = "pjrt_rust_cpu.from_host";

    /// The typed attribute with this name.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// Whether the routine is one of JAX's `lapack_*_ffi`.
    pub fn is_lapack(&self) -> bool {
        self.lapack_routine().is_some()
    }

    /// The element type and the name of the LAPACK routine that it calls, such as `F32` and `getrf`.
    pub fn lapack_routine(&self) -> Option<(ElementType, &str)> {
        let (letter, name) = self.target.strip_prefix("lapack_")?.strip_suffix("_ffi")?.split_at_checked(1)?;
        let element = match letter {
            "s" => ElementType::F32,
            "d" => ElementType::F64,
            "c" => ElementType::C64,
            "z" => ElementType::C128,
            _ => return None,
        };
        Some((element, name))
    }

    /// Which of some letters an attribute is, as LAPACK spells its options.
    pub fn lapack_option(&self, name: &str, letters: &str) -> Option<char> {
        let Attribute::Scalar(literal) = self.attribute(name)? else { return None };
        letters.chars().find(|&letter| literal.get(0) == Scalar::Int(u32::from(letter).into()))
    }

    /// Whether the routine is one of JAX's calls back into Python.
    pub fn is_python_callback(&self) -> bool {
        self.target.ends_with("python_cpu_callback")
    }

    /// The layouts of the operands and of the results in which LAPACK takes each array for what it is: matrices by
    /// columns, and all else by rows. The matrices are the arrays that have the highest rank among the operands.
    pub fn lapack_layouts(operands: &[&Shape], results: &[Shape]) -> [Vec<Dims>; 2] {
        let matrix_rank = operands.iter().map(|shape| shape.rank()).max().filter(|&rank| rank >= 2);
        let layout = |shape: &Shape| {
            let mut minor_to_major: Dims = (0..shape.rank()).rev().collect();
            if Some(shape.rank()) == matrix_rank {
                minor_to_major.swap(0, 1);
            }
            minor_to_major
        };
        [operands.iter().copied().map(layout).collect(), results.iter().map(layout).collect()]
    }

    /// Whether the call has the [layouts of LAPACK](CustomCall::lapack_layouts), as all have after the passes.
    pub fn has_lapack_layouts(&self, operands: &[&Shape], results: &[Shape]) -> bool {
        let [operand_layouts, result_layouts] = Self::lapack_layouts(operands, results);
        self.operand_layouts == operand_layouts && self.result_layouts == result_layouts
    }
}

/// The steps that give the array which a routine sees, if memory is written in one layout and read in another.
#[derive(Clone, Debug)]
pub struct Reinterpretation {
    /// First, the transposition into the order of memory.
    pub to_memory: Dims,
    /// Then a reshape to these dimensions.
    pub dims: Dims,
    /// Last, the transposition back to the dimensions of the array.
    pub from_memory: Dims,
}

impl Reinterpretation {
    /// The layouts are minor-to-major orders of the shape's axes, and row-major where they are `None`.
    pub fn new(shape: &Shape, written: Option<&Dims>, read: Option<&Dims>) -> Self {
        let [to_memory, read] = [written, read].map(|layout| match layout {
            Some(minor_to_major) => minor_to_major.iter().rev().copied().collect(),
            None => shape.other_axes(&[]),
        });
        let mut from_memory = read.clone();
        read.iter().enumerate().for_each(|(position, &axis)| from_memory[axis] = position);
        Self { to_memory, dims: shape.sizes_of(&read), from_memory }
    }
}
