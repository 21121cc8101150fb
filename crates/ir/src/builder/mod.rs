//! The only way to make a computation. It checks each instruction as it is added.

mod idioms;
mod ops;

use smallvec::SmallVec;

use crate::infer::infer;
use crate::verify::check_instruction;
use crate::{Computation, Error, Instruction, Location, Op, Region, Result, Shape, Shapes, Value, Values, ensure};

/// Builds a [`Computation`], instruction by instruction.
///
/// The methods named after operations infer the result's shape and never fail: the first error is kept, and
/// [`Builder::finish`] returns it. [`Builder::try_push`] reports an error at once.
///
/// ```
/// use pjrt_cpu_ir::{Builder, ElementType, Shape};
///
/// let mut builder = Builder::new();
/// let x = builder.parameter(Shape::new(ElementType::F32, &[4]));
/// let two = builder.splat_like(x, 2.0);
/// let doubled = builder.mul(x, two);
/// let computation = builder.finish(&[doubled]).unwrap();
/// assert_eq!(computation.shape(doubled).to_string(), "f32[4]");
/// ```
#[derive(Default)]
pub struct Builder {
    instructions: Vec<Instruction>,
    parameters: Vec<Value>,
    location: Location,
    error: Option<Error>,
}

impl Builder {
    /// A builder of an empty computation.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the place of the instructions that follow.
    pub fn set_location(&mut self, location: Location) {
        self.location = location;
    }

    /// The instructions so far.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The instruction that defines a value.
    pub fn definition(&self, value: Value) -> &Instruction {
        &self.instructions[value.instruction()]
    }

    /// The shape of a value.
    pub fn shape(&self, value: Value) -> &Shape {
        &self.definition(value).shapes[value.result()]
    }

    /// Adds the next parameter. It may come after other instructions.
    pub fn parameter(&mut self, shape: Shape) -> Value {
        let value = self.push(Op::Parameter(self.parameters.len()), &[], shape);
        self.parameters.push(value);
        value
    }

    /// Adds an instruction with the declared shapes, or says why they or the operands do not fit.
    pub fn try_push(&mut self, op: Op, operands: &[Value], regions: Vec<Region>, shapes: Shapes) -> Result<Values> {
        let instruction = self.instruction(op, operands, regions, shapes);
        check_instruction(&instruction, &self.instructions)?;
        Ok(self.append(instruction))
    }

    /// Adds an instruction with no region and one result of the declared shape.
    pub fn push(&mut self, op: Op, operands: &[Value], shape: Shape) -> Value {
        self.push_many(op, operands, Vec::new(), Shapes::from_buf([shape]))[0]
    }

    /// Adds an instruction with the declared shapes.
    pub fn push_many(&mut self, op: Op, operands: &[Value], regions: Vec<Region>, shapes: Shapes) -> Values {
        let instruction = self.instruction(op, operands, regions, shapes);
        if let Err(error) = check_instruction(&instruction, &self.instructions) {
            self.error.get_or_insert(error);
        }
        self.append(instruction)
    }

    /// Adds an instruction and infers its shapes. `open` gives what the operation leaves open, such as the element
    /// type of a dot, and is empty if it leaves nothing open. After an error there is at least one result.
    pub fn push_inferred(&mut self, op: Op, operands: &[Value], regions: Vec<Region>, open: &[Shape]) -> Values {
        let mut instruction = self.instruction(op, operands, regions, Shapes::new());
        let operand_shapes: SmallVec<[&Shape; 4]> = operands.iter().map(|&value| self.shape(value)).collect();
        let inferred = infer(&instruction.op, &operand_shapes, &instruction.regions, open);
        drop(operand_shapes);
        instruction.shapes = inferred.unwrap_or_else(|error| {
            self.error.get_or_insert(error.context(instruction.describe()));
            let stand_ins = open.iter().chain(operands.iter().map(|&value| self.shape(value)));
            stand_ins.cloned().chain([Shape::token()]).collect()
        });
        self.append(instruction)
    }

    /// As [`Builder::push_inferred`], but reports an error at once.
    pub fn try_push_inferred(
        &mut self,
        op: Op,
        operands: &[Value],
        regions: Vec<Region>,
        open: &[Shape],
    ) -> Result<Values> {
        let operand_shapes: Vec<&Shape> = operands.iter().map(|&value| self.shape(value)).collect();
        let shapes = infer(&op, &operand_shapes, &regions, open)?;
        self.try_push(op, operands, regions, shapes)
    }

    /// Adds a copy of another computation's instruction, on operands of the same shapes, without checking it again.
    /// A parameter becomes this computation's next one.
    pub fn copy(&mut self, instruction: &Instruction, operands: &[Value]) -> Values {
        if let Op::Parameter(_) = instruction.op {
            return Values::from_slice(&[self.parameter(instruction.shape().clone())]);
        }
        self.append(Instruction { operands: Values::from_slice(operands), ..instruction.clone() })
    }

    /// Adds the instructions of a computation, applied to these arguments, and returns its results.
    pub fn inline(&mut self, computation: &Computation, arguments: &[Value]) -> Values {
        let mut map = ValueMap::default();
        for instruction in computation.instructions() {
            match instruction.op {
                Op::Parameter(index) => map.push(&[arguments[index]]),
                _ => map.push(&self.copy(instruction, &map.all(&instruction.operands))),
            }
        }
        map.all(computation.results())
    }

    /// The computation that returns these values, or the first error.
    pub fn finish(self, results: &[Value]) -> Result<Computation> {
        if let Some(error) = self.error {
            return Err(error);
        }
        for value in results {
            let definition = self.instructions.get(value.instruction());
            ensure!(definition.is_some_and(|d| value.result() < d.shapes.len()), "result {value:?} is not defined");
        }
        Ok(Computation::new(self.instructions, self.parameters, results.to_vec()))
    }

    fn instruction(&self, op: Op, operands: &[Value], regions: Vec<Region>, shapes: Shapes) -> Instruction {
        Instruction { op, operands: Values::from_slice(operands), regions, shapes, location: self.location.clone() }
    }

    fn append(&mut self, instruction: Instruction) -> Values {
        let values = (0..instruction.shapes.len()).map(|result| Value::new(self.instructions.len(), result)).collect();
        self.instructions.push(instruction);
        values
    }
}

/// What became of each value of a computation that is being rewritten, filled in the order of its instructions.
#[derive(Default)]
pub struct ValueMap {
    starts: Vec<usize>,
    values: Vec<Value>,
}

impl ValueMap {
    /// Records what the next instruction's results became. A dropped instruction has none.
    pub fn push(&mut self, values: &[Value]) {
        self.starts.push(self.values.len());
        self.values.extend_from_slice(values);
    }

    /// What a value became.
    pub fn get(&self, value: Value) -> Value {
        self.values[self.starts[value.instruction()] + value.result()]
    }

    /// What several values became.
    pub fn all(&self, values: &[Value]) -> Values {
        values.iter().map(|&value| self.get(value)).collect()
    }
}
