//! Prints this machine's limits as JSON: `cargo run --release -p vicugna-cpu --example limits [THREADS]`.

use vicugna_cpu::{Cpu, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let threads = std::env::args().nth(1).map(|threads| threads.parse()).transpose()?;
    let cpu = Cpu::new(Options { threads, ..Options::default() })?;
    let (name, peaks) = (cpu.instruction_set(), cpu.peaks()?);
    let (int8, read) = (peaks.int8_rate / 1e9, peaks.read_rate / 1e9);
    println!(r#"{{"instruction_set": "{name}", "int8_gmacs": {int8:.1}, "read_gbs": {read:.1}}}"#);
    Ok(())
}
