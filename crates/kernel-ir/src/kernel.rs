//! The statements and operations of a kernel.

/// A number in each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

/// One 64-bit signed integer, shared by all lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Index(pub u32);

/// A number in each lane that can be set again and again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(pub u32);

/// What a lane holds. Narrower numbers are widened when they are loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A 32-bit integer. Operations say whether it is signed.
    I32,
    /// A 64-bit integer.
    I64,
    /// A single-precision float.
    F32,
    /// A double-precision float.
    F64,
    /// A truth value that goes with 32-bit lanes.
    Mask32,
    /// A truth value that goes with 64-bit lanes.
    Mask64,
}

impl Type {
    /// The width of a lane in bits.
    pub const fn bits(self) -> u32 {
        if matches!(self, Self::I32 | Self::F32 | Self::Mask32) { 32 } else { 64 }
    }

    /// Whether it is `F32` or `F64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether it is `Mask32` or `Mask64`.
    pub const fn is_mask(self) -> bool {
        matches!(self, Self::Mask32 | Self::Mask64)
    }

    /// The mask of the same width.
    pub const fn mask(self) -> Self {
        if self.bits() == 32 { Self::Mask32 } else { Self::Mask64 }
    }

    /// The integer of the same width.
    pub const fn integer(self) -> Self {
        if self.bits() == 32 { Self::I32 } else { Self::I64 }
    }
}

/// What an element is in memory. It need not be aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// A byte, sign-extended to `I32` and truncated when stored.
    S8,
    /// A byte, zero-extended to `I32` and truncated when stored.
    U8,
    /// Two bytes, sign-extended to `I32` and truncated when stored.
    S16,
    /// Two bytes, zero-extended to `I32` and truncated when stored.
    U16,
    /// An `I32`.
    I32,
    /// An `I64`.
    I64,
    /// An `F32`.
    F32,
    /// An `F64`.
    F64,
}

impl Memory {
    /// The size in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::S8 | Self::U8 => 1,
            Self::S16 | Self::U16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// The type that it has in a lane.
    pub const fn lane_type(self) -> Type {
        match self {
            Self::I64 => Type::I64,
            Self::F32 => Type::F32,
            Self::F64 => Type::F64,
            _ => Type::I32,
        }
    }
}

/// Where lanes are in memory. Lane `l` is at the byte `pointer + (index + offset + l * stride) * memory.size()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// What each element is.
    pub memory: Memory,
    /// An address in bytes.
    pub pointer: Index,
    /// Elements added to it: the part that changes in the innermost loop.
    pub index: Option<Index>,
    /// More elements added to it.
    pub offset: i64,
    /// Elements between lanes; it may be negative. Zero, the only stride outside a lane loop, loads one element into
    /// every lane and stores the first lane.
    pub stride: i64,
}

/// A function of two indices. It wraps on overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IndexBinary {
    /// The sum.
    Add,
    /// The difference.
    Sub,
    /// The product.
    Mul,
    /// The quotient of a number that is not negative and a positive constant.
    Div,
    /// The smaller one.
    Min,
    /// The larger one.
    Max,
}

/// What defines an [`Index`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IndexOp {
    /// A constant.
    Const(i64),
    /// The address of the kernel's buffer with this number.
    Buffer(usize),
    /// The address of this many bytes on the stack, 64-byte aligned and uninitialized. Each statement has its own.
    Local(usize),
    /// The first of the work items that this call is to do.
    Begin,
    /// The work item at which this call is to stop.
    End,
    /// A function of two indices.
    Binary(IndexBinary, Index, Index),
    /// The first lane of an `I32` or `I64`, sign-extended.
    FirstLane(Value),
}

/// A function of one value, with a result of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Flips a float's sign bit, or negates an integer with wrapping.
    Neg,
    /// Clears a float's sign bit, or takes a signed integer's magnitude with wrapping.
    Abs,
    /// Inverts an integer or a mask.
    Not,
    /// A float's square root.
    Sqrt,
    /// Rounds a float down.
    Floor,
    /// Rounds a float up.
    Ceil,
    /// Rounds a float towards zero.
    Trunc,
    /// Rounds a float to the nearest integer, with ties to even.
    RoundEven,
    /// Counts an integer's set bits.
    Popcount,
    /// Counts an integer's leading zeros.
    LeadingZeros,
}

/// A function of two values of one type, with a result of that type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// The sum of floats, or of integers with wrapping.
    Add,
    /// The difference of floats, or of integers with wrapping.
    Sub,
    /// The product of floats, or of integers with wrapping.
    Mul,
    /// The quotient of floats, or of signed integers. It never traps: `x / 0` is -1, and `MIN / -1` is `MIN`.
    Div,
    /// The quotient of unsigned integers. `x / 0` has all bits set.
    DivUnsigned,
    /// `if a < b { a } else { b }`, for floats or signed integers. With a NaN or two zeros it is `b`.
    Min,
    /// `if a > b { a } else { b }`, for floats or signed integers. With a NaN or two zeros it is `b`.
    Max,
    /// The smaller unsigned integer.
    MinUnsigned,
    /// The larger unsigned integer.
    MaxUnsigned,
    /// `a * 2^b` for floats, rounded once. Both are NaN, or `a` is between 1/2 and 2 and `b` an integer from minus
    /// twice the exponent's bias to three more than that bias.
    Scale,
    /// The bitwise and of any type.
    And,
    /// The bitwise or of any type.
    Or,
    /// The bitwise exclusive or of any type.
    Xor,
    /// Shifts an integer left. An amount, read as unsigned, of its width or more gives zero.
    ShiftLeft,
    /// Shifts an integer right, with zeros. An amount of its width or more gives zero.
    ShiftRight,
    /// Shifts an integer right, with copies of its sign. An amount of its width or more leaves only those.
    ShiftRightSigned,
}

/// A relation between two floats, or two integers, which are signed unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    /// Equal; false for NaN.
    Eq,
    /// Not equal; true for NaN.
    Ne,
    /// Less; false for NaN.
    Lt,
    /// Less or equal; false for NaN.
    Le,
    /// Less, as unsigned integers.
    LtUnsigned,
    /// Less or equal, as unsigned integers.
    LeUnsigned,
    /// Either float is NaN.
    Unordered,
}

/// A change of type. The result's type is that of the value defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conversion {
    /// The same bits, between an integer and a float of one width.
    Bitcast,
    /// The same number or truth at the other width: floats round to nearest, integers sign-extend or truncate.
    Resize,
    /// From `I32` to `I64`, with zeros.
    ZeroExtend,
    /// From any signed integer to any float, rounded to nearest.
    SignedToFloat,
    /// From any unsigned integer to any float, rounded to nearest.
    UnsignedToFloat,
    /// From any float to any signed integer, towards zero. It saturates, and NaN gives zero.
    FloatToSigned,
    /// From any float to any unsigned integer, towards zero. It saturates, and NaN gives zero.
    FloatToUnsigned,
    /// From an IEEE half in the low bits of an `I32`, whose other bits are zero, to `F32`.
    HalfToFloat,
    /// From `F32` to the nearest IEEE half, in the low bits of an `I32` whose other bits are zero.
    FloatToHalf,
}

/// A function of floats that is called lane by lane. It is slow, and meant for rare arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// The sine of the first operand.
    Sin,
    /// The cosine of the first operand.
    Cos,
    /// The tangent of the first operand.
    Tan,
    /// The logarithm of the magnitude of the gamma function of the first operand.
    Lgamma,
    /// C's `fmod`.
    Remainder,
}

/// What defines a [`Value`]. A mask operand has the width of the lanes that it governs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// These bits in every lane. For a mask, 0 or 1.
    Const(u64),
    /// An index in every lane of an `I64`, or its low half in every lane of an `I32`.
    Splat(Index),
    /// Each lane's number, from zero, as `I32` or `I64`. Only inside a lane loop.
    LaneNumber,
    /// The present contents of a variable.
    Get(Var),
    /// Reads memory. Lanes that are inactive or outside the mask touch none, and hold anything.
    Load(Address, Option<Value>),
    /// Like [`Op::Load`] with stride zero, but each lane adds its own number of elements, a signed `I32` or `I64`.
    Gather(Address, Value, Option<Value>),
    /// A function of one value.
    Unary(Unary, Value),
    /// A function of two values.
    Binary(Binary, Value, Value),
    /// `a * b + c`, rounded once.
    Fma(Value, Value, Value),
    /// A mask of the operands' width.
    Compare(Comparison, Value, Value),
    /// `(mask, on_true, on_false)`, for any type.
    Select(Value, Value, Value),
    /// A change of type.
    Convert(Conversion, Value),
    /// A function of two floats of one type.
    Call(Routine, Value, Value),
}

/// Statements that run in order.
pub type Block = Vec<Statement>;

/// One step of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    /// Defines a value.
    Let(Value, Op),
    /// Defines an index.
    LetIndex(Index, IndexOp),
    /// Sets the active lanes of a variable. Its first `Set` comes before any `Get`, in a block around them all.
    Set(Var, Value),
    /// Writes the active lanes that are in the mask.
    Store(Address, Value, Option<Value>),
    /// Runs the body for each counter from `start` up to `end`, which may be never. It may stand in a lane loop.
    For {
        /// The counter.
        counter: Index,
        /// Its first value.
        start: Index,
        /// The value at which to stop.
        end: Index,
        /// The statements repeated.
        body: Block,
    },
    /// Runs the body for each position from `start` up to `end`, one position in each lane. Lanes past `end` are
    /// inactive. Lane loops do not nest, and their positions do not depend on one another through memory.
    ForLanes {
        /// The position of the first lane.
        counter: Index,
        /// The first position.
        start: Index,
        /// The position at which to stop.
        end: Index,
        /// The statements repeated.
        body: Block,
    },
    /// Folds the lanes of some variables together, outside a lane loop, and leaves the outcome in every lane. The back
    /// end repeats this: it defines each value as its variable's other lanes, and runs the body, which combines the
    /// two and sets the variables. The body has no loop and no store.
    FoldLanes {
        /// The variables, each with the value that holds its other lanes.
        pairs: Vec<(Var, Value)>,
        /// The statements that combine.
        body: Block,
    },
    /// Runs `then` if the mask is set in any active lane, and `otherwise` if not. All active lanes take part.
    If {
        /// A mask of either width.
        condition: Value,
        /// The statements for a set mask.
        then: Block,
        /// The statements for a clear one.
        otherwise: Block,
        /// Whether `then` is so seldom run that its speed does not count.
        rare: bool,
    },
    /// Runs `test`, then stops unless the mask is set in any active lane, then runs `body`, and repeats.
    While {
        /// The statements that define the condition. The body sees their values.
        test: Block,
        /// A mask of either width.
        condition: Value,
        /// The statements repeated.
        body: Block,
    },
    /// Returns from the kernel at once if the host asks for that, through the status that the index points to.
    Poll(Index),
}

/// A function `fn(buffers: *const *mut u8, begin: i64, end: i64)`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The statements.
    pub body: Block,
    /// The type of each [`Value`].
    pub value_types: Vec<Type>,
    /// The type of each [`Var`].
    pub var_types: Vec<Type>,
    /// How many [`Index`]es there are.
    pub index_count: usize,
    /// The usual number of positions of its lane loops, to choose the number of lanes by. Zero if it has none.
    pub lane_run: usize,
    /// The bytes of the arrays that the calls for all work items go through once, or zero. It decides whether loops
    /// prefetch, and whether results bypass the caches.
    pub footprint: usize,
}
