//! What a client can ask about a compiled program.

use std::sync::{Arc, OnceLock};

use pjrt_c_api::*;
use pjrt_cpu::ir::ensure;
use pjrt_cpu::{Error, Executable, Port, Result};

use crate::boundary::{Shared, list_mut};
use crate::device::{MEMORY_KINDS, memory_kind};
use crate::dispatch::History;
use crate::extension::layouts::Layouts;
use crate::layout::Layout;
use crate::shape::buffer_type;
use crate::string::{Span, Strings, Terminated, give_bytes, span};
use crate::value;

/// An executable, and the answers about it that must live as long as it does.
pub struct Compiled {
    pub executable: Executable,
    pub history: Arc<History>,
    name: Terminated,
    pub parameters: Ports,
    pub results: Ports,
    result_types: Vec<PJRT_Buffer_Type>,
    result_dims: Vec<i64>,
    result_ranks: Vec<usize>,
    fingerprint: OnceLock<Result<Terminated>>,
    optimized_text: OnceLock<Result<String>>,
    cost: OnceLock<Result<Shared<[PJRT_NamedValue; 3]>>>,
}

handle!(PJRT_Executable, Arc<Compiled>);
handle!(PJRT_SerializedExecutable, Terminated);
handle!(PJRT_SerializedCompileOptions, Terminated);

/// The answers about the parameters, or about the results.
pub struct Ports {
    /// Positions in [`MEMORY_KINDS`].
    pub memory_kinds: Vec<usize>,
    memory_kind_names: Strings,
    pub shardings: OnceLock<Strings>,
    pub layouts: Vec<Layout>,
    pub layout_handles: OnceLock<Layouts>,
}

impl Ports {
    fn new(ports: &[Port]) -> Result<Self> {
        let kinds = ports.iter().map(|port| memory_kind(port.memory_kind.as_deref())).collect::<Result<Vec<_>>>()?;
        let memory_kind_names = kinds.iter().map(|&kind| MEMORY_KINDS[kind].to_bytes().into()).collect();
        Ok(Self {
            memory_kinds: kinds,
            memory_kind_names,
            shardings: OnceLock::new(),
            layouts: ports.iter().map(Layout::of).collect(),
            layout_handles: OnceLock::new(),
        })
    }
}

fn cached<T>(cell: &OnceLock<Result<T>>, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(compute).as_ref().map_err(Error::clone)
}

impl Compiled {
    pub fn new(executable: Executable) -> Result<Arc<Self>> {
        let shapes = || executable.results().iter().map(|port| &port.shape);
        Ok(Arc::new(Self {
            history: Arc::default(),
            name: Terminated::new(executable.name()),
            parameters: Ports::new(executable.parameters())?,
            results: Ports::new(executable.results())?,
            result_types: shapes().map(|shape| buffer_type(shape.element)).collect(),
            result_dims: shapes().flat_map(|shape| &shape.dims).map(|&size| size as i64).collect(),
            result_ranks: shapes().map(|shape| shape.rank()).collect(),
            fingerprint: OnceLock::new(),
            optimized_text: OnceLock::new(),
            cost: OnceLock::new(),
            executable,
        }))
    }

    pub fn fingerprint(&self) -> Result<Span> {
        cached(&self.fingerprint, || self.executable.fingerprint().map(Terminated::new)).map(Terminated::span)
    }
}

destructor!(PJRT_Executable_Destroy_Args.executable);

getter!(PJRT_Executable_Name_Args.executable, |compiled, args| {
    (args.executable_name, args.executable_name_size) = compiled.name.span()
});
getter!(PJRT_Executable_NumReplicas_Args.executable, |compiled, args| {
    args.num_replicas = compiled.executable.program().replicas()
});
getter!(PJRT_Executable_NumPartitions_Args.executable, |compiled, args| {
    args.num_partitions = compiled.executable.program().partitions()
});
getter!(PJRT_Executable_NumOutputs_Args.executable, |compiled, args| args.num_outputs = compiled.result_types.len());
getter!(PJRT_Executable_OutputElementTypes_Args.executable, |compiled, args| {
    (args.output_types, args.num_output_types) =
        (compiled.result_types.as_ptr().cast_mut(), compiled.result_types.len())
});
getter!(PJRT_Executable_OutputDimensions_Args.executable, |compiled, args| {
    (args.dims, args.dim_sizes) = (compiled.result_dims.as_ptr(), compiled.result_ranks.as_ptr());
    args.num_outputs = compiled.result_ranks.len()
});
getter!(PJRT_Executable_OutputMemoryKinds_Args.executable, |compiled, args| {
    (args.num_outputs, args.memory_kinds, args.memory_kind_sizes) = compiled.results.memory_kind_names.lend()
});
getter!(PJRT_Executable_ParameterMemoryKinds_Args.executable, |compiled, args| {
    (args.num_parameters, args.memory_kinds, args.memory_kind_sizes) = compiled.parameters.memory_kind_names.lend()
});
getter!(PJRT_Executable_SizeOfGeneratedCodeInBytes_Args.executable, |compiled, args| {
    args.size_in_bytes = compiled.executable.memory_stats().code_bytes as i64
});
getter!(PJRT_Executable_GetCompileOptions_Args.executable, |compiled, args| {
    (
        args.serialized_bytes,
        args.serialized_bytes_size,
        args.serialized_compile_options,
        args.serialized_compile_options_deleter,
    ) = give_bytes(compiled.executable.program().metadata().to_vec())
});

getter!(PJRT_Executable_GetCompiledMemoryStats_Args.executable, grew_at = peak_memory_in_bytes, |compiled, args| {
    let stats = compiled.executable.memory_stats();
    let per_device = |bytes: usize| (bytes / compiled.executable.device_count()) as i64;
    let peak = per_device(stats.argument_bytes + stats.result_bytes + stats.temporary_bytes - stats.alias_bytes);
    *args = PJRT_Executable_GetCompiledMemoryStats_Args {
        struct_size: args.struct_size,
        extension_start: args.extension_start,
        executable: args.executable,
        generated_code_size_in_bytes: stats.code_bytes as i64,
        argument_size_in_bytes: per_device(stats.argument_bytes),
        output_size_in_bytes: per_device(stats.result_bytes),
        alias_size_in_bytes: per_device(stats.alias_bytes),
        temp_size_in_bytes: per_device(stats.temporary_bytes),
        peak_memory_in_bytes: peak,
        total_size_in_bytes: peak + stats.constant_bytes as i64,
        total_allocation_bytes: peak + stats.constant_bytes as i64,
        ..Versioned::new()
    }
});

method!(PJRT_Executable_Fingerprint_Args.executable, |compiled, args| {
    (args.executable_fingerprint, args.executable_fingerprint_size) = compiled.fingerprint()?;
    Ok(())
});

method!(PJRT_Executable_GetCostAnalysis_Args.executable, |compiled, args| {
    let Shared(properties) = cached(&compiled.cost, || {
        let cost = compiled.executable.cost()?;
        let per_device = |name, total| value::float(name, (total / compiled.executable.device_count() as f64) as f32);
        Ok(Shared([
            per_device(c"flops", cost.flops),
            per_device(c"transcendentals", cost.transcendentals),
            per_device(c"bytes accessed", cost.bytes_accessed),
        ]))
    })?;
    (args.properties, args.num_properties) = (properties.as_ptr(), properties.len());
    Ok(())
});

method!(PJRT_Executable_OptimizedProgram_Args.executable, |compiled, args| {
    let text = cached(&compiled.optimized_text, || compiled.executable.optimized_text())?;
    // SAFETY: the contract.
    let program = unsafe { args.program.as_mut() }.ok_or_else(|| Error::invalid("the program is null"))?;
    (program.format, program.format_size) = span(c"mlir");
    if !program.code.is_null() {
        ensure!(program.code_size >= text.len(), "the program has {} bytes, not {}", text.len(), program.code_size);
        // SAFETY: the contract.
        unsafe { list_mut(program.code.cast(), text.len()) }?.copy_from_slice(text.as_bytes());
    }
    program.code_size = text.len();
    Ok(())
});

method!(PJRT_Executable_Serialize_Args.executable, |compiled, args| {
    (
        args.serialized_bytes,
        args.serialized_bytes_size,
        args.serialized_executable,
        args.serialized_executable_deleter,
    ) = give_bytes(compiled.executable.serialize()?);
    Ok(())
});
