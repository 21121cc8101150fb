//! Products, convolutions, transforms and solves.

use pjrt_cpu_ir::{
    BinaryOp, Convolution, Dims, DotDims, Error, ErrorKind, FftKind, Literal, Op, Result, Shape, Transposition,
    TriangularSolve, Value, Values, ensure,
};

use super::dot_algorithm::Algorithm;
use super::reduction::window;
use super::site::{Site, one};

/// Adds a dot or a convolution, by the algorithm that it asks for.
pub fn product(site: &mut Site, op: Op) -> Result<Values> {
    let given = site.operands.clone();
    match product_by_algorithm(site, op.clone()) {
        Err(error) if error.kind() == ErrorKind::Unimplemented && site.lowering.options.settles_for_best => {
            site.operands = given;
            one(product_as(site, op, site.result()?)?)
        }
        outcome => outcome,
    }
}

fn product_by_algorithm(site: &mut Site, op: Op) -> Result<Values> {
    let result = site.result()?;
    let Some(algorithm) = Algorithm::of(site.attributes)? else { return one(product_as(site, op, result)?) };
    algorithm.round(site)?;
    let is_complex = site.operands.iter().any(|&operand| site.element(operand).is_complex());
    let accumulation = if is_complex { algorithm.accumulation.complex() } else { Some(algorithm.accumulation) };
    let accumulation = accumulation.ok_or_else(|| Error::unimplemented("complex sums need `f32` or `f64`"))?;
    let sums = product_as(site, op, result.with_element(accumulation))?;
    one(site.builder.convert(sums, result.element))
}

/// The IR would round the operands to a narrower result, where XLA rounds the result.
fn product_as(site: &mut Site, op: Op, result: Shape) -> Result<Value> {
    let operands = site.exactly::<2>()?;
    let [lhs, rhs] = operands.map(|value| site.element(value));
    let widest = if rhs.bits() > lhs.bits() { rhs } else { lhs };
    if widest.is_integer() || widest.bits() <= result.element.bits() {
        return site.push(op, &operands, result);
    }
    let wide = site.push(op, &operands, result.with_element(widest))?;
    Ok(site.builder.convert(wide, result.element))
}

pub fn general_product(site: &Site) -> Result<Op> {
    let dims = DotDims {
        lhs_batch: site.attributes.dims("lhs_batching_dimensions")?,
        rhs_batch: site.attributes.dims("rhs_batching_dimensions")?,
        lhs_contracting: site.attributes.dims("lhs_contracting_dimensions")?,
        rhs_contracting: site.attributes.dims("rhs_contracting_dimensions")?,
    };
    Ok(Op::Dot(Box::new(dims)))
}

/// The product of vectors or matrices.
pub fn matrix_product(site: &Site) -> Result<Op> {
    let [lhs, _] = site.exactly()?;
    let lhs_contracting = Dims::from_slice(&[site.shape(lhs).rank().saturating_sub(1)]);
    let dims = DotDims { lhs_contracting, rhs_contracting: Dims::from_slice(&[0]), ..DotDims::default() };
    Ok(Op::Dot(Box::new(dims)))
}

/// An array, and a letter for each of its axes.
type Labelled = (Value, Vec<char>);

/// `einsum` and `unary_einsum`, with a configuration such as `ab,bc->ac`.
pub fn einsum(site: &mut Site) -> Result<Values> {
    let config = site.attributes.text("einsum_config")?.replace(' ', "");
    let (inputs, output) = config.split_once("->").ok_or_else(|| Error::invalid("the configuration lacks `->`"))?;
    ensure!(inputs.split(',').count() == site.operands.len(), "the configuration and the operands differ in number");
    let (element, output) = (site.result()?.element, labels(output, site.shapes[0].rank())?);
    let mut factors = Vec::new();
    for (position, input) in inputs.split(',').enumerate() {
        let value = site.builder.convert(site.operands[position], element);
        let is_needed = |label: &char| output.contains(label) || inputs.matches(*label).count() > 1;
        factors.push(sum_unneeded(site, (value, labels(input, site.shape(value).rank())?), is_needed));
    }
    let (value, labels) = match &factors[..] {
        [only] => only.clone(),
        [lhs, rhs] => contract(site, lhs, rhs, &output),
        _ => return Err(Error::invalid("takes one or two operands")),
    };
    let permutation = positions(&labels, output.iter());
    one(site.push(Op::Transpose(permutation), &[value], site.result()?)?)
}

fn labels(text: &str, rank: usize) -> Result<Vec<char>> {
    if !text.chars().all(|label| label.is_ascii_alphabetic() && text.matches(label).count() == 1) {
        return Err(Error::unimplemented(format!("`{text:.40}`: only distinct letters are supported as labels")));
    }
    ensure!(text.len() == rank, "`{text}` does not label {rank} axes");
    Ok(text.chars().collect())
}

fn positions<'a>(labels: &[char], wanted: impl Iterator<Item = &'a char>) -> Dims {
    wanted.filter_map(|label| labels.iter().position(|own| own == label)).collect()
}

fn sum_unneeded(site: &mut Site, (value, labels): Labelled, is_needed: impl Fn(&char) -> bool) -> Labelled {
    let summed = positions(&labels, labels.iter().filter(|label| !is_needed(label)));
    if summed.is_empty() {
        return (value, labels);
    }
    let zero = site.builder.constant(Literal::scalar(site.element(value), 0));
    (site.builder.reduce(BinaryOp::Add, value, zero, &summed), labels.into_iter().filter(is_needed).collect())
}

fn contract(site: &mut Site, (lhs, left): &Labelled, (rhs, right): &Labelled, output: &[char]) -> Labelled {
    let shared = left.iter().filter(|label| right.contains(label));
    let (batch, summed): (Vec<char>, Vec<char>) = shared.partition(|label| output.contains(label));
    let dims = DotDims {
        lhs_batch: positions(left, batch.iter()),
        rhs_batch: positions(right, batch.iter()),
        lhs_contracting: positions(left, summed.iter()),
        rhs_contracting: positions(right, summed.iter()),
    };
    let free = left.iter().chain(right).filter(|label| left.contains(label) != right.contains(label));
    (site.builder.dot(*lhs, *rhs, dims, site.element(*lhs)), batch.iter().chain(free).copied().collect())
}

pub fn convolution_op(site: &Site, padding: &[i64]) -> Result<Op> {
    let (&[_, kernel, ..], attributes) = (&site.operands[..], site.attributes) else {
        return Err(Error::invalid("has no kernel"));
    };
    let (kernel, kernel_spatial) = (site.shape(kernel), attributes.dims("kernel_spatial_dimensions")?);
    ensure!(kernel_spatial.iter().all(|&axis| axis < kernel.rank()), "{kernel} lacks the axes {kernel_spatial:?}");
    let convolution = Convolution {
        window: window(attributes, &kernel.sizes_of(&kernel_spatial), padding, ["lhs_dilation", "rhs_dilation"])?,
        input_batch: attributes.size("input_batch_dimension")?,
        input_feature: attributes.size("input_feature_dimension")?,
        input_spatial: attributes.dims("input_spatial_dimensions")?,
        kernel_input_feature: attributes.size("kernel_input_feature_dimension")?,
        kernel_output_feature: attributes.size("kernel_output_feature_dimension")?,
        kernel_spatial,
        output_batch: attributes.size("output_batch_dimension")?,
        output_feature: attributes.size("output_feature_dimension")?,
        output_spatial: attributes.dims("output_spatial_dimensions")?,
        feature_groups: attributes.size_or("feature_group_count", 1)?,
        batch_groups: attributes.size_or("batch_group_count", 1)?,
    };
    Ok(Op::Convolution(Box::new(convolution)))
}

pub fn fft(site: &mut Site) -> Result<Values> {
    site.emit(Op::Fft(site.attributes.case("fft_type", FftKind::from_name)?, site.attributes.dims("fft_length")?))
}

pub fn triangular_solve(site: &mut Site) -> Result<Values> {
    site.emit(Op::TriangularSolve(TriangularSolve {
        left_side: site.attributes.flag("left_side")?,
        lower: site.attributes.flag("lower")?,
        unit_diagonal: site.attributes.flag("unit_diagonal")?,
        transpose: site.attributes.case("transpose_a", Transposition::from_name)?,
    }))
}
