//! The serialized form of an executable: a magic string, a format version, a message, and a SHA-256 of all three.

use std::sync::{Arc, Mutex, PoisonError};

use pjrt_cpu_ir::{Sharding, ensure};
use prost::Message;
use sha2::{Digest, Sha256};

use crate::devices::Stored;
use crate::{Answer, ElementType, Error, Executable, Format, Program, Result, Shape};

const MAGIC: &[u8] = b"pjrt-rust-cpu\0";
/// Every version keeps a fixture in the tests, and stays readable.
const VERSION: u32 = 3;
const CHECKSUM_BYTES: usize = 32;
/// A format is stored as its position here, so new ones go at the end.
const FORMATS: [Format; 5] =
    [Format::StableHloBytecode, Format::StableHloText, Format::HloProto, Format::HloProtoWithConfig, Format::HloText];

#[derive(Message)]
struct Contents {
    #[prost(uint64, tag = "1")]
    format: u64,
    #[prost(bytes = "vec", tag = "2")]
    source: Vec<u8>,
    #[prost(uint64, tag = "3")]
    replicas: u64,
    #[prost(uint64, tag = "4")]
    partitions: u64,
    #[prost(bool, tag = "5")]
    flush_to_zero: bool,
    #[prost(bytes = "vec", tag = "6")]
    metadata: Vec<u8>,
    /// From version 2 on, as are the fields below.
    #[prost(bool, repeated, tag = "7")]
    open_parameters: Vec<bool>,
    #[prost(message, repeated, tag = "8")]
    parameters: Vec<Tiling>,
    #[prost(message, repeated, tag = "9")]
    results: Vec<Tiling>,
    #[prost(message, repeated, tag = "10")]
    answers: Vec<StoredAnswer>,
    /// From version 3 on, as is the field below. The arrays of an earlier executable stay row-major.
    #[prost(bool, tag = "11")]
    has_layouts: bool,
    #[prost(message, optional, tag = "12")]
    argument_shapes: Option<StoredShapes>,
}

#[derive(Message)]
struct StoredShapes {
    #[prost(message, repeated, tag = "1")]
    shapes: Vec<StoredShape>,
}

#[derive(Message)]
struct StoredShape {
    #[prost(string, tag = "1")]
    element: String,
    #[prost(uint64, repeated, tag = "2")]
    dims: Vec<u64>,
}

impl StoredShapes {
    fn new(shapes: &[Shape]) -> Self {
        let stored = |shape: &Shape| StoredShape {
            element: shape.element.name().to_owned(),
            dims: shape.dims.iter().map(|&size| size as u64).collect(),
        };
        Self { shapes: shapes.iter().map(stored).collect() }
    }

    fn shapes(self) -> Option<Vec<Shape>> {
        let shape = |StoredShape { element, dims }| {
            Some(Shape {
                element: ElementType::from_name(&element)?,
                dims: dims.into_iter().map(|size| size as usize).collect(),
            })
        };
        self.shapes.into_iter().map(shape).collect()
    }
}

/// A sharding. One with no partitions is replicated.
#[derive(Message)]
struct Tiling {
    #[prost(uint32, repeated, tag = "1")]
    tiles: Vec<u32>,
    #[prost(uint32, repeated, tag = "2")]
    partitions: Vec<u32>,
    #[prost(uint32, tag = "3")]
    terms: u32,
}

#[derive(Message)]
struct StoredAnswer {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    program: Vec<u8>,
    #[prost(message, repeated, tag = "3")]
    operands: Vec<Tiling>,
    #[prost(message, repeated, tag = "4")]
    results: Vec<Tiling>,
}

fn tilings<'a>(shardings: impl IntoIterator<Item = &'a Sharding>) -> Vec<Tiling> {
    let narrow = |numbers: &[usize]| numbers.iter().map(|&number| number as u32).collect();
    let tiling = |sharding: &Sharding| match sharding {
        Sharding::Replicated => Tiling::default(),
        Sharding::Tiled { tiles, partitions, terms } => {
            Tiling { tiles: narrow(tiles), partitions: narrow(partitions), terms: *terms as u32 }
        }
    };
    shardings.into_iter().map(tiling).collect()
}

fn shardings(tilings: Vec<Tiling>) -> Vec<Sharding> {
    let wide = |numbers: Vec<u32>| numbers.into_iter().map(|number| number as usize);
    let sharding = |Tiling { tiles, partitions, terms }| match partitions.is_empty() {
        true => Sharding::Replicated,
        false => Sharding::Tiled {
            tiles: wide(tiles).collect(),
            partitions: wide(partitions).collect(),
            terms: terms as usize,
        },
    };
    tilings.into_iter().map(sharding).collect()
}

pub(crate) fn encode(executable: &Executable, flush_to_zero: bool) -> Result<Vec<u8>> {
    let program = executable.program();
    let answers = program.choices.answers.lock().unwrap_or_else(PoisonError::into_inner);
    let stored = |(key, answer): &(Vec<u8>, Answer)| StoredAnswer {
        key: key.clone(),
        program: answer.program.clone(),
        operands: tilings(&answer.operands),
        results: tilings(&answer.results),
    };
    let (format, source) = program.written()?;
    let contents = Contents {
        format: FORMATS.iter().take_while(|&&known| known != format).count() as u64,
        source: source.into_owned(),
        replicas: program.replicas() as u64,
        partitions: program.partitions() as u64,
        flush_to_zero,
        metadata: program.metadata().to_vec(),
        open_parameters: program.choices.open_parameters.clone(),
        parameters: tilings(executable.parameters().iter().map(|port| &port.sharding)),
        results: tilings(executable.results().iter().map(|port| &port.sharding)),
        answers: answers.iter().map(stored).collect(),
        has_layouts: program.has_layouts,
        argument_shapes: program.argument_shapes.as_deref().map(StoredShapes::new),
    };
    let mut bytes = [MAGIC, &VERSION.to_le_bytes(), &contents.encode_to_vec()].concat();
    let checksum = Sha256::digest(&bytes);
    bytes.extend_from_slice(&checksum);
    Ok(bytes)
}

/// The program, and whether it flushes subnormal numbers.
pub(crate) fn decode(bytes: &[u8]) -> Result<(Program, bool)> {
    ensure!(bytes.starts_with(MAGIC), "these bytes are not an executable serialized by pjrt-rust-cpu");
    let damaged = || Error::invalid("the serialized executable is truncated or altered");
    let (checked, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>().ok_or_else(damaged)?;
    if Sha256::digest(checked)[..] != checksum[..] {
        return Err(damaged());
    }
    let (version, message) = checked.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
    let version = u32::from_le_bytes(*version);
    ensure!(version <= VERSION, "the serialized executable has format {version}, which needs a later pjrt-rust-cpu");
    let contents = Contents::decode(message).map_err(|_| damaged())?;
    let format = *FORMATS.get(contents.format as usize).ok_or_else(damaged)?;
    let mut program = Program::new(format, contents.source).with_metadata(contents.metadata);
    (program.was_compiled, program.has_layouts) = (true, contents.has_layouts);
    program.argument_shapes = contents.argument_shapes.map(|own| own.shapes().ok_or_else(damaged)).transpose()?;
    program.choices.open_parameters = contents.open_parameters;
    program.choices.stored = match version {
        ..=1 => Stored::Version1,
        _ => Stored::Listed(shardings(contents.parameters), shardings(contents.results)),
    };
    let answer = |StoredAnswer { key, program, operands, results }| {
        (key, Answer { program, operands: shardings(operands), results: shardings(results) })
    };
    program.choices.answers = Arc::new(Mutex::new(contents.answers.into_iter().map(answer).collect()));
    Ok((program.with_devices(contents.replicas as usize, contents.partitions as usize)?, contents.flush_to_zero))
}
