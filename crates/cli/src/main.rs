//! `pjrt-run`: runs, times, compares and explains XLA programs.

#![forbid(unsafe_code)]

mod arguments;
mod commands;
mod difference;
mod engine;
mod failure;
mod files;
mod inputs;
mod progress;
mod timing;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::arguments::Arguments;
use crate::failure::Status;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let (output, status) = match commands::dispatch(&arguments) {
        Ok(report) if arguments.json => (format!("{:#}\n", report.json), report.status),
        Ok(report) => (report.text, report.status),
        Err(failure) => {
            let _ = writeln!(std::io::stderr(), "error: {}", failure.message);
            let json = serde_json::json!({ "error": failure.message, "exit_code": failure.status as u8 });
            (if arguments.json { format!("{json:#}\n") } else { String::new() }, failure.status)
        }
    };
    match std::io::stdout().write_all(output.as_bytes()) {
        // A reader such as `head` may leave early.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            let _ = writeln!(std::io::stderr(), "error: cannot write the output: {error}");
            ExitCode::from(Status::BadFile as u8)
        }
        _ => ExitCode::from(status as u8),
    }
}
