//! Tells the linker what the compiler does not.

use std::env::var;
use std::fs;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    match (var("CARGO_CFG_TARGET_OS").as_deref(), var("CARGO_CFG_TARGET_ABI").as_deref()) {
        // `dlclose` must leave the library loaded, for its threads and exit handler outlive any one user.
        (Ok("linux"), _) => println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete"),
        (Ok("windows"), Ok("llvm")) => list_exports(),
        _ => {}
    }
}

/// `cargo-zigbuild` drops the compiler's list, and the linker would then export more symbols than a DLL can have.
fn list_exports() {
    println!("cargo::rerun-if-changed=src");
    let mut list = String::from("EXPORTS\n");
    list_folder("src".as_ref(), &mut list);
    let path = format!("{}/exports.def", var("OUT_DIR").expect("Cargo sets it"));
    fs::write(&path, list).expect("the folder for output is writable");
    println!("cargo::rustc-cdylib-link-arg={path}");
}

fn list_folder(folder: &std::path::Path, list: &mut String) {
    for path in fs::read_dir(folder).expect("the sources are there").flatten().map(|entry| entry.path()) {
        if path.is_dir() {
            list_folder(&path, list);
            continue;
        }
        let source = fs::read_to_string(&path).expect("a source is text");
        for item in source.split("#[unsafe(").skip(1) {
            let words: Vec<&str> =
                item.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
            let Some(keyword) = words.iter().position(|&word| word == "fn" || word == "static") else { continue };
            let name = if words[0] == "export_name" { words[1] } else { words[keyword + 1] };
            *list += &format!("{name}{}\n", if words[keyword] == "static" { " DATA" } else { "" });
        }
    }
}
