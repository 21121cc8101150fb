//! Running programs through the C API, above all on upstream's plugin.

use std::sync::LazyLock;

use pjrt_cpu_ir::{ElementType, Literal, Shape};
use pjrt_loader::{Device, HostArray, Plugin, Program, Search};

use crate::{Outcome, environment};

/// The first device of upstream's CPU plugin.
pub fn upstream() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| {
        let path = Search::default().site_packages(environment::site_packages()).find("xla-cpu");
        first_device(path.and_then(Plugin::open))
    });
    &DEVICE
}

/// The first device of this project's built plugin.
pub fn ours() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| first_device(Plugin::open(environment::library())));
    &DEVICE
}

fn first_device(plugin: pjrt_loader::Result<Plugin>) -> Device {
    let device = plugin.and_then(|plugin| plugin.create_client(&[])?.default_device());
    device.unwrap_or_else(|error| panic!("{error}\nSee docs/testing.md"))
}

/// Compiles a program and runs it once.
pub fn run(device: &Device, program: Program<'_>, arguments: &[Literal]) -> Outcome<Vec<Literal>> {
    let arguments = arguments.iter().map(to_host).collect::<Outcome<Vec<_>>>()?;
    device.compile(program)?.run(&arguments)?.iter().map(from_host).collect()
}

fn to_host(literal: &Literal) -> Outcome<HostArray> {
    let Shape { element, dims } = literal.shape();
    let element = pjrt_loader::ElementType::from_name(element.name()).ok_or("a token cannot be uploaded")?;
    Ok(HostArray::new(element, dims, literal.bytes().to_vec())?)
}

fn from_host(array: &HostArray) -> Outcome<Literal> {
    let element = ElementType::from_name(array.element_type().name()).ok_or("the IR lacks this element type")?;
    Ok(Literal::from_bytes(Shape::new(element, array.dims()), array.bytes().to_vec())?)
}
