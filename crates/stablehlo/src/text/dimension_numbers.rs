//! The compact syntax of the dimensions of convolutions, dots and slices.

use pjrt_cpu_ir::{Error, Result, ensure};

use super::{Parser, Scan};
use crate::generic::{Attr, Entry, Operation};

/// For the input, the kernel and the output: the two letters, and the attributes for them and for the digits.
const CONVOLUTION_LABELS: [([&str; 2], [&str; 3]); 3] = [
    (["b", "f"], ["input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"]),
    (["i", "o"], ["kernel_input_feature_dimension", "kernel_output_feature_dimension", "kernel_spatial_dimensions"]),
    (["b", "f"], ["output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"]),
];

/// The attributes of a convolution whose input, kernel and output have these labels on their axes.
pub fn convolution_attributes(labels: [&[&str]; 3]) -> Result<Vec<Entry<'static>>> {
    let mut fields = Vec::new();
    for (labels, (letters, names)) in labels.into_iter().zip(CONVOLUTION_LABELS) {
        ensure!(labels.len() <= pjrt_cpu_ir::MAX_RANK, "there are too many dimension labels");
        let axis = |label: &str| {
            let position = labels.iter().position(|&candidate| candidate == label);
            position.map(|axis| axis as i64).ok_or_else(|| Error::invalid(format!("no axis has the label `{label}`")))
        };
        fields.extend([(names[0], axis(letters[0])?.into()), (names[1], axis(letters[1])?.into())]);
        let spatial = (0..labels.len() - 2).map(|index| axis(&index.to_string())).collect::<Result<Vec<_>>>()?;
        fields.push((names[2], Attr::int_list(spatial)?));
    }
    Ok(fields)
}

impl<'a> Parser<'a> {
    /// `[b, 0, f]x[0, i, o]->[b, 0, f]`
    pub(super) fn convolution_dimensions(&mut self) -> Result<Vec<Entry<'a>>> {
        let start = self.text.offset();
        let mut labels = |separator| {
            self.text.expect(separator)?;
            self.text.list("[", "]", |text| text.word())
        };
        let (input, kernel, output) = (labels("")?, labels("x")?, labels("->")?);
        convolution_attributes([&input, &kernel, &output]).map_err(|error| self.text.error_at(start, error))
    }

    /// `{stride = [..], pad = [[..]], ...}`
    pub(super) fn convolution_window(&mut self, op: &mut Operation<'a>) -> Result<()> {
        self.each("{", "}", |parser| {
            let name = match parser.text.peek_word() {
                "stride" => "window_strides",
                "pad" => "padding",
                "lhs_dilate" => "lhs_dilation",
                "rhs_dilate" => "rhs_dilation",
                "reverse" => "window_reversal",
                _ => return Err(parser.text.expected("`stride`, `pad`, `lhs_dilate`, `rhs_dilate` or `reverse`")),
            };
            parser.text.word()?;
            parser.text.expect("=")?;
            parser.attribute().map(|value| op.set(name, value))
        })
    }

    /// `[..] x [..]`
    pub(super) fn dimension_pairs(&mut self, op: &mut Operation<'a>, [lhs, rhs]: [&'a str; 2]) -> Result<()> {
        op.set(lhs, self.attribute()?);
        self.text.expect("x")?;
        op.set(rhs, self.attribute()?);
        Ok(())
    }

    /// `[start:limit:stride, ...]`
    pub(super) fn slice_ranges(&mut self, op: &mut Operation<'a>) -> Result<()> {
        let ranges = self.text.list("[", "]", |text| {
            let start = text.integer()?;
            text.expect(":")?;
            Ok([start, text.integer()?, if text.eat(":") { text.integer()? } else { 1 }])
        })?;
        for (part, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
            op.set(name, Attr::int_list(ranges.iter().map(|range| range[part]))?);
        }
        Ok(())
    }

    /// `e5m10`
    pub(super) fn float_format(&mut self, op: &mut Operation<'a>) -> Result<()> {
        for (letter, name) in [("e", "exponent_bits"), ("m", "mantissa_bits")] {
            self.text.expect(letter)?;
            op.set(name, self.text.integer()?);
        }
        Ok(())
    }
}
