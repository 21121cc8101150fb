//! The syntax of the attributes of instructions.

use hlo_proto::{
    ConvolutionDimensionNumbers, HloInstructionProto, OutputOperandAliasing, PaddingConfig, PaddingConfigDimension,
    PrecisionConfig, ResultAccuracy, SliceDimensions, SourceTarget, Tolerance, Window, WindowDimension,
};
use pjrt_cpu_ir::{Error, Result};
use pjrt_cpu_stablehlo::internal::{Scan, Scanner};

use super::Parser;

/// The attributes that have no bearing on what a program computes here.
const IGNORED: &[&str] = &[
    "async_execution_thread",
    "constrain_layout",
    "control-predecessors",
    "cross_program_prefetch_index",
    "domain",
    "indices_are_sorted",
    "infeed_config",
    "inferred_dimension",
    "is_associative",
    "is_composite",
    "is_stable",
    "kind",
    "literal",
    "metadata",
    "origin",
    "outfeed_config",
    "parameter_replication",
    "schedule",
    "statistics",
    "unique_indices",
];

const API_VERSIONS: &[&str] = &[
    "API_VERSION_UNSPECIFIED",
    "API_VERSION_ORIGINAL",
    "API_VERSION_STATUS_RETURNING",
    "API_VERSION_STATUS_RETURNING_UNIFIED",
    "API_VERSION_TYPED_FFI",
];

impl Parser<'_> {
    /// `, name=value, ...`
    pub(super) fn attributes(&mut self, instruction: &mut HloInstructionProto) -> Result<()> {
        // The values that these have when the text leaves them out.
        (instruction.largest, instruction.custom_call_api_version) = (true, 1);
        while self.text.eat(",") {
            let start = self.text.offset();
            let name = self.text.name()?;
            self.text.expect("=")?;
            if let Some(list) = list_named(instruction, name) {
                *list = self.integers()?;
            } else if let Some(number) = number_named(instruction, name) {
                *number = self.text.integer()?;
            } else if let Some(flag) = flag_named(instruction, name) {
                *flag = self.boolean()?;
            } else if !self.other_attribute(instruction, name)? {
                return Err(self
                    .text
                    .error_at(start, Error::unimplemented(format!("the attribute `{name}` is unknown"))));
            }
        }
        Ok(())
    }

    /// Whether the attribute is known.
    fn other_attribute(&mut self, it: &mut HloInstructionProto, name: &str) -> Result<bool> {
        match name {
            "to_apply" | "calls" | "body" | "select" | "true_computation" => {
                it.called_computation_ids.insert(0, self.callee()?)
            }
            "condition" | "scatter" | "false_computation" => it.called_computation_ids.push(self.callee()?),
            "branch_computations" | "called_computations" => {
                it.called_computation_ids = self.list("{", "}", Self::callee)?
            }
            "iota_dimension" => it.dimensions = vec![self.text.integer()?],
            "exponent_bits" => it.exponent_bits = self.text.integer()?.clamp(-1, i32::MAX.into()) as i32,
            "mantissa_bits" => it.mantissa_bits = self.text.integer()?.clamp(-1, i32::MAX.into()) as i32,
            "epsilon" => it.epsilon = self.float()?,
            "direction" => it.comparison_direction = self.text.word()?.to_uppercase(),
            "type" => it.comparison_type = self.text.word()?.to_uppercase(),
            "order" => it.comparison_order = self.text.word()?.to_uppercase(),
            "fft_type" => it.fft_type = self.choice(&["FFT", "IFFT", "RFFT", "IRFFT"])?,
            "distribution" => it.distribution = self.choice(&["", "rng_uniform", "rng_normal"])?,
            "algorithm" if it.opcode == "rng-bit-generator" => {
                it.rng_algorithm = self.choice(&["rng_default", "rng_three_fry", "rng_philox"])?;
            }
            "algorithm" => {
                it.precision_config.get_or_insert_default().algorithm = self.choice(&PrecisionConfig::ALGORITHMS)?;
            }
            "operand_precision" => {
                let precision = |parser: &mut Self| parser.choice(&["default", "high", "highest", "packed_nibble"]);
                it.precision_config.get_or_insert_default().operand_precision = self.list("{", "}", precision)?;
            }
            "result_accuracy" => it.result_accuracy = Some(self.result_accuracy()?),
            "transpose_a" => {
                let transpose = self.choice(&["", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"])?;
                it.triangular_solve_options.get_or_insert_default().transpose_a = transpose;
            }
            "slice" => it.slice_dimensions = self.text.list("{", "}", slice_range)?,
            "padding" => it.padding_config = Some(self.padding()?),
            "window" => it.window = Some(self.window()?),
            "dim_labels" => it.convolution_dimension_numbers = Some(self.dimension_labels()?),
            "custom_call_target" => it.custom_call_target = self.text.string(8)?.text()?.into(),
            "api_version" => it.custom_call_api_version = self.choice(API_VERSIONS)?,
            "backend_config" if self.text.sees("\"") => it.backend_config = self.text.string(8)?.bytes()?.into(),
            "backend_config" => it.backend_config = self.text.skip_group()?.into(),
            "operand_layout_constraints" => {
                (it.constrain_layout, it.operand_shapes_with_layout) = (true, self.list("{", "}", Self::shape)?);
            }
            "output_to_operand_aliasing" => it.output_operand_aliasing = self.list("{", "}", Self::alias)?,
            "replica_groups" => self.replica_groups(it)?,
            "frontend_attributes" => it.frontend_attributes = Some(self.frontend_attributes()?),
            "source_target_pairs" => it.source_target_pairs = self.list("{", "}", Self::transfer)?,
            "sharding" => it.sharding = Some(self.sharding()?),
            "outfeed_shape" => drop(self.shape()?),
            _ if IGNORED.contains(&name) => self.skip_value()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn float<T: std::str::FromStr>(&mut self) -> Result<T> {
        self.text.numeral().parse().map_err(|_| self.text.expected("a number"))
    }

    /// `{mode=highest}` or `{tolerance={atol=0,rtol=1e-6,ulps=2}}`
    fn result_accuracy(&mut self) -> Result<ResultAccuracy> {
        let mut accuracy = ResultAccuracy::default();
        self.text.expect("{")?;
        let is_mode = self.choice(&["mode", "tolerance"])? == 0;
        self.text.expect("=")?;
        if is_mode {
            accuracy.mode = Some(self.choice(&["default", "highest"])?);
        } else {
            accuracy.tolerance = Some(self.tolerance()?);
        }
        self.text.expect("}").map(|()| accuracy)
    }

    fn tolerance(&mut self) -> Result<Tolerance> {
        const FIELDS: [&str; 3] = ["atol", "rtol", "ulps"];
        let mut tolerance = Tolerance::default();
        self.each("{", "}", |parser| {
            let field = FIELDS[parser.choice(&FIELDS)? as usize];
            parser.text.expect("=")?;
            match field {
                "atol" => tolerance.atol = parser.float()?,
                "rtol" => tolerance.rtol = parser.float()?,
                _ => tolerance.ulps = parser.text.integer()?,
            }
            Ok(())
        })?;
        Ok(tolerance)
    }

    /// `1_2x3_4_5`: for each dimension, as many numbers as the range allows.
    fn crossed(&mut self, lengths: std::ops::RangeInclusive<usize>) -> Result<Vec<Vec<i64>>> {
        let start = self.text.offset();
        let token = self.text.run(|byte| byte.is_ascii_digit() || b"-_x".contains(&byte));
        let numbers =
            |dimension: &str| dimension.split('_').map(|number| number.parse().ok()).collect::<Option<Vec<_>>>();
        let dimensions =
            token.split_terminator('x').map(|part| numbers(part).filter(|all| lengths.contains(&all.len())));
        dimensions.collect::<Option<_>>().ok_or_else(|| self.invalid_at(start, format!("`{token:.40}` is malformed")))
    }

    fn padding(&mut self) -> Result<PaddingConfig> {
        let dimension = |numbers: Vec<i64>| PaddingConfigDimension {
            edge_padding_low: numbers[0],
            edge_padding_high: numbers[1],
            interior_padding: numbers.get(2).copied().unwrap_or(0),
        };
        Ok(PaddingConfig { dimensions: self.crossed(2..=3)?.into_iter().map(dimension).collect() })
    }

    /// `{size=3x3 stride=2x2 pad=1_1x1_1 ...}`
    fn window(&mut self) -> Result<Window> {
        const FIELDS: [&str; 6] = ["size", "stride", "pad", "lhs_dilate", "rhs_dilate", "rhs_reversal"];
        let unit = WindowDimension { stride: 1, window_dilation: 1, base_dilation: 1, ..Default::default() };
        let mut dimensions = Vec::new();
        self.text.expect("{")?;
        while !self.text.eat("}") {
            let (start, field) = (self.text.offset(), FIELDS[self.choice(&FIELDS)? as usize]);
            self.text.expect("=")?;
            let values = self.crossed(if field == "pad" { 2..=2 } else { 1..=1 })?;
            if !dimensions.is_empty() && dimensions.len() != values.len() {
                return Err(self.invalid_at(start, format!("the window has {} dimensions", dimensions.len())));
            }
            dimensions.resize(values.len(), unit.clone());
            for (dimension, numbers) in dimensions.iter_mut().zip(values) {
                match field {
                    "size" => dimension.size = numbers[0],
                    "stride" => dimension.stride = numbers[0],
                    "pad" => (dimension.padding_low, dimension.padding_high) = (numbers[0], numbers[1]),
                    "lhs_dilate" => dimension.base_dilation = numbers[0],
                    "rhs_dilate" => dimension.window_dilation = numbers[0],
                    _ => dimension.window_reversal = numbers[0] != 0,
                }
            }
        }
        Ok(Window { dimensions })
    }

    /// `b01f_01io->b01f`
    fn dimension_labels(&mut self) -> Result<ConvolutionDimensionNumbers> {
        let mut axes = |separator, letters: [char; 2]| {
            self.text.expect(separator)?;
            let (start, labels) = (self.text.offset(), self.text.run(|byte| byte.is_ascii_alphanumeric()));
            let axis = |label: char| {
                let missing = || self.invalid_at(start, format!("no axis has the label `{label}`"));
                labels.find(label).map(|axis| axis as i64).ok_or_else(missing)
            };
            let spatial = ('0'..='9').take(labels.len().saturating_sub(2)).map(axis).collect::<Result<_>>()?;
            Ok::<_, Error>((axis(letters[0])?, axis(letters[1])?, spatial))
        };
        let mut n = ConvolutionDimensionNumbers::default();
        (n.input_batch_dimension, n.input_feature_dimension, n.input_spatial_dimensions) = axes("", ['b', 'f'])?;
        (n.kernel_input_feature_dimension, n.kernel_output_feature_dimension, n.kernel_spatial_dimensions) =
            axes("_", ['i', 'o'])?;
        (n.output_batch_dimension, n.output_feature_dimension, n.output_spatial_dimensions) = axes("->", ['b', 'f'])?;
        Ok(n)
    }

    /// `{result path}: (operand, {path})`
    fn alias(&mut self) -> Result<OutputOperandAliasing> {
        let output_shape_index = self.integers()?;
        self.text.expect(":")?;
        let (operand_index, operand_shape_index) = self.place()?;
        Ok(OutputOperandAliasing { output_shape_index, operand_index, operand_shape_index })
    }

    /// `{source,target}`
    fn transfer(&mut self) -> Result<SourceTarget> {
        let start = self.text.offset();
        match self.integers()?[..] {
            [source, target] => Ok(SourceTarget { source, target }),
            _ => Err(self.invalid_at(start, "expected a source and a target".into())),
        }
    }
}

/// `[start:limit:stride]`
fn slice_range(text: &mut Scanner) -> Result<SliceDimensions> {
    text.expect("[")?;
    let start = text.integer()?;
    text.expect(":")?;
    let (limit, stride) = (text.integer()?, if text.eat(":") { text.integer()? } else { 1 });
    text.expect("]").map(|()| SliceDimensions { start, limit, stride })
}

fn list_named<'i>(it: &'i mut HloInstructionProto, name: &str) -> Option<&'i mut Vec<i64>> {
    let (dot, gather, scatter) =
        (&mut it.dot_dimension_numbers, &mut it.gather_dimension_numbers, &mut it.scatter_dimension_numbers);
    Some(match name {
        "dimensions" => &mut it.dimensions,
        "dynamic_slice_sizes" => &mut it.dynamic_slice_sizes,
        "slice_sizes" => &mut it.gather_slice_sizes,
        "fft_length" => &mut it.fft_length,
        "lhs_batch_dims" => &mut dot.get_or_insert_default().lhs_batch_dimensions,
        "rhs_batch_dims" => &mut dot.get_or_insert_default().rhs_batch_dimensions,
        "lhs_contracting_dims" => &mut dot.get_or_insert_default().lhs_contracting_dimensions,
        "rhs_contracting_dims" => &mut dot.get_or_insert_default().rhs_contracting_dimensions,
        "offset_dims" => &mut gather.get_or_insert_default().offset_dims,
        "collapsed_slice_dims" => &mut gather.get_or_insert_default().collapsed_slice_dims,
        "start_index_map" => &mut gather.get_or_insert_default().start_index_map,
        "operand_batching_dims" => &mut gather.get_or_insert_default().operand_batching_dims,
        "start_indices_batching_dims" => &mut gather.get_or_insert_default().start_indices_batching_dims,
        "update_window_dims" => &mut scatter.get_or_insert_default().update_window_dims,
        "inserted_window_dims" => &mut scatter.get_or_insert_default().inserted_window_dims,
        "scatter_dims_to_operand_dims" => &mut scatter.get_or_insert_default().scatter_dims_to_operand_dims,
        "input_batching_dims" => &mut scatter.get_or_insert_default().input_batching_dims,
        "scatter_indices_batching_dims" => &mut scatter.get_or_insert_default().scatter_indices_batching_dims,
        _ => return None,
    })
}

fn number_named<'i>(it: &'i mut HloInstructionProto, name: &str) -> Option<&'i mut i64> {
    Some(match name {
        "index" => &mut it.tuple_index,
        "feature_group_count" => &mut it.feature_group_count,
        "batch_group_count" => &mut it.batch_group_count,
        "feature_index" => &mut it.feature_index,
        "channel_id" => &mut it.channel_id,
        "delta" => &mut it.delta,
        "k" => &mut it.k,
        "num_carries" => &mut it.num_carries,
        "index_vector_dim" if it.opcode == "gather" => {
            &mut it.gather_dimension_numbers.get_or_insert_default().index_vector_dim
        }
        "index_vector_dim" => &mut it.scatter_dimension_numbers.get_or_insert_default().index_vector_dim,
        _ => return None,
    })
}

fn flag_named<'i>(it: &'i mut HloInstructionProto, name: &str) -> Option<&'i mut bool> {
    Some(match name {
        "largest" => &mut it.largest,
        "has_dynamic_root" => &mut it.has_dynamic_root,
        "is_host_transfer" => &mut it.is_host_transfer,
        "is_reverse" => &mut it.is_reverse,
        "use_global_device_ids" => &mut it.use_global_device_ids,
        "custom_call_has_side_effect" => &mut it.custom_call_has_side_effect,
        "lower" if it.opcode.starts_with("cholesky") => &mut it.cholesky_options.get_or_insert_default().lower,
        "lower" => &mut it.triangular_solve_options.get_or_insert_default().lower,
        "left_side" => &mut it.triangular_solve_options.get_or_insert_default().left_side,
        "unit_diagonal" => &mut it.triangular_solve_options.get_or_insert_default().unit_diagonal,
        _ => return None,
    })
}
