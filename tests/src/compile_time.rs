//! How long plugins take to compile programs.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use pjrt_loader::{Device, Program};

use crate::{Outcome, upstream};

/// One compile through the C API, from text to a loaded executable. `None` if the plugin refuses the program.
fn time(device: &Device, text: &[u8]) -> Option<Duration> {
    let start = Instant::now();
    device.compile(Program::Mlir(text)).ok().map(|_executable| start.elapsed())
}

fn median(mut times: Vec<Duration>) -> Outcome<Duration> {
    times.sort();
    times.get(times.len() / 2).copied().ok_or_else(|| "no program compiled".into())
}

/// Compiles each file once on our built plugin, and if asked on upstream's, and prints the times and their medians.
pub fn report(files: &[PathBuf], with_upstream: bool) -> Outcome {
    let texts = files.iter().map(std::fs::read).collect::<Result<Vec<_>, _>>()?;
    // One plugin after the other, so that neither runs on caches that the other has emptied.
    let all = |device| texts.iter().map(|text| time(device, text)).collect::<Vec<_>>();
    let ours = all(upstream::ours());
    let theirs = if with_upstream { all(upstream::upstream()) } else { vec![Some(Duration::ZERO); files.len()] };
    let mut pairs = Vec::new();
    for (file, times) in files.iter().zip(ours.into_iter().zip(theirs)) {
        if let (Some(ours), Some(theirs)) = times {
            let theirs_shown =
                if with_upstream { format!("{:10.3}", theirs.as_secs_f64() * 1e3) } else { String::new() };
            println!("{:10.3}{theirs_shown} ms  {}", ours.as_secs_f64() * 1e3, file.display());
            pairs.push((ours, theirs));
        }
    }
    let (ours, theirs): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    let (count, ours, theirs) = (ours.len(), median(ours)?, median(theirs)?);
    println!("the median of {count} programs takes {ours:.2?}");
    if with_upstream {
        println!("upstream's takes {theirs:.2?}, which is {:.1} times as long", theirs.div_duration_f64(ours));
    }
    Ok(())
}
