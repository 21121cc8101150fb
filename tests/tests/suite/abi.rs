//! The sizes, offsets and constants of our header, against upstream's header, jaxlib's and the tables of `pypjrt`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use pjrt_cpu_tests::environment::{output_of, python, root, site_packages};

/// For each struct, its size and the offset and size of each field.
type Layouts = BTreeMap<String, Layout>;

#[derive(Debug, Default, PartialEq)]
struct Layout {
    size: usize,
    fields: Vec<(usize, usize)>,
}

fn our_header() -> PathBuf {
    root().join("pjrt_c_api/include/pjrt_c_api.h")
}

fn c_compiler() -> Command {
    Command::new(std::env::var_os("CC").unwrap_or("cc".into()))
}

/// The name in the declaration of a field, or `None` for an unnamed union.
fn field_name(declaration: &str) -> Option<&str> {
    let before_parameters = declaration.split(')').next()?;
    before_parameters
        .trim_end()
        .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
        .next()
        .filter(|name| !name.is_empty())
}

/// The fields of each struct that a header defines. A union counts as its first member.
fn fields_by_struct(header: &Path) -> Vec<(String, Vec<String>)> {
    let text = output_of(c_compiler().args(["-E", "-P", "-x", "c"]).arg(header));
    let mut structs = Vec::new();
    for (start, _) in text.match_indices("struct PJRT_").chain(text.match_indices("struct XLA_FFI_")) {
        let (name, rest) = text[start + "struct ".len()..].split_once([' ', ';', '*', ')']).unwrap();
        let Some(body) = rest.strip_prefix('{') else { continue };
        let mut body = body.split("\n}").next().unwrap().to_owned();
        if let Some((before, union)) = body.split_once("union {") {
            body = format!("{before}{};{}", union.split(';').next().unwrap(), union.split_once("};").unwrap().1);
        }
        structs.push((name.to_owned(), body.split(';').filter_map(field_name).map(str::to_owned).collect()));
    }
    structs
}

/// Reads lines of a name and a size, followed by pairs of an offset and a size.
fn parse(listing: &str) -> Layouts {
    let layout = |line: &str| {
        let (name, numbers) = line.split_once(' ').unwrap();
        let numbers: Vec<usize> = numbers.split_whitespace().map(|number| number.parse().unwrap()).collect();
        (
            name.to_owned(),
            Layout { size: numbers[0], fields: numbers[1..].chunks(2).map(|pair| (pair[0], pair[1])).collect() },
        )
    };
    listing.lines().map(layout).collect()
}

/// Asks the C compiler.
fn layouts_of(header: &Path) -> Layouts {
    let mut source = format!("#include <stdio.h>\n#include \"{}\"\nint main(void) {{\n", header.display());
    for (name, fields) in fields_by_struct(header) {
        writeln!(source, "printf(\"{name} %zu\", sizeof(struct {name}));").unwrap();
        for field in fields {
            let (offset, size) =
                (format!("offsetof(struct {name}, {field})"), format!("sizeof(((struct {name}*)0)->{field})"));
            writeln!(source, "printf(\" %zu %zu\", {offset}, {size});").unwrap();
        }
        source += "puts(\"\");\n";
    }
    let folder = tempfile::tempdir().unwrap();
    let (file, program) = (folder.path().join("layouts.c"), folder.path().join("layouts"));
    std::fs::write(&file, source + "}\n").unwrap();
    output_of(c_compiler().arg(file).arg("-o").arg(&program));
    parse(&output_of(&mut Command::new(program)))
}

/// Each of their structs must be ours, or the start of ours.
fn assert_extends(theirs: &Layouts, least: usize) {
    let ours = layouts_of(&our_header());
    assert!(theirs.len() >= least, "only {} structs were found", theirs.len());
    for (name, theirs) in theirs {
        let ours = ours.get(name).unwrap_or_else(|| panic!("{name} is missing"));
        assert!(ours.fields.starts_with(&theirs.fields), "{name}: {ours:?} does not extend {theirs:?}");
        assert!(ours.fields.len() > theirs.fields.len() || ours.size == theirs.size, "{name} has another size");
    }
}

#[test]
fn structs_extend_those_of_upstreams_header() {
    assert_extends(&layouts_of(&site_packages().join("xla_plugins/xla_cpu_pjrt/include/pjrt_c_api.h")), 130);
}

#[test]
fn structs_extend_those_of_jaxlibs_ffi_header() {
    let renamed = |(name, layout): (String, Layout)| {
        let name = name.replace("ExecutionContext", "InvokeContext").replace("GetMessage", "GetDetails");
        (name.replace("Extension_Base", "InternalExtension"), layout)
    };
    let mut theirs: Layouts =
        layouts_of(&site_packages().join("jaxlib/include/xla/ffi/api/c_api.h")).into_iter().map(renamed).collect();
    // Version 0.5 put a stage in the middle of this struct.
    if theirs["XLA_FFI_Handler_Bundle"].fields.len() < 5 {
        theirs.remove("XLA_FFI_Handler_Register_Args");
    }
    assert_extends(&theirs, 30);
}

#[test]
fn structs_equal_those_of_pypjrt() {
    let script = "
import ctypes, pypjrt._abi.pjrt_0_114 as abi
for name, kind in vars(abi).items():
    if isinstance(kind, type) and issubclass(kind, ctypes.Structure):
        fields = [getattr(kind, field[0]) for field in getattr(kind, '_fields_', [])]
        print(name, ctypes.sizeof(kind), *(n for field in fields for n in (field.offset, field.size)))
";
    let theirs = parse(&output_of(python().args(["-c", script])));
    let ours: Vec<_> = layouts_of(&our_header()).into_iter().filter(|(name, _)| name.starts_with("PJRT_")).collect();
    assert!(ours.len() > 170);
    for (name, layout) in ours {
        assert_eq!(Some(&layout), theirs.get(&name), "{name}");
    }
}

#[test]
fn names_and_constants_equal_those_of_pypjrt() {
    let script = "
import pypjrt._abi.pjrt_0_114 as abi
print(*abi.FUNCTIONS)
for name, value in vars(abi).items():
    if isinstance(value, int):
        print(name.replace('_k', '_').replace('NamedValue', 'NamedValue_Type'), value)
";
    let listing = output_of(python().args(["-c", script]));
    let (functions, constants) = listing.split_once('\n').unwrap();
    let structs: BTreeMap<_, _> = fields_by_struct(&our_header()).into_iter().collect();
    assert_eq!(structs["PJRT_Api"][3..], functions.split(' ').collect::<Vec<_>>());

    let constant =
        |line: &str| line.split_once(' ').map(|(name, value)| (name.replace('_', "").to_uppercase(), value.to_owned()));
    let theirs: BTreeMap<_, _> = constants.lines().filter_map(constant).collect();
    let header = std::fs::read_to_string(our_header()).unwrap();
    // Its FFI is version 0.3.
    let is_newer =
        |name: &str| name == "XLAFFIAPIMINOR" || name.ends_with("RECORD") || name.contains("INTERNALEXTENSION");
    let ours: Vec<_> = header.lines().filter_map(|line| constant(line.strip_prefix("#define ")?)).collect();
    assert!(ours.len() > 130);
    for (name, value) in ours.iter().filter(|(name, _)| !is_newer(name)) {
        assert_eq!(Some(value), theirs.get(name), "{name}");
    }
}
