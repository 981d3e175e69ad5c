//! The `vicugna` command: chat with a model, serve it, time it, quantise it and look inside it, with llama.cpp's flags.
//!
//! ```text
//! vicugna run HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0 -p "Why is the sky blue?"
//! ```

mod bench;
mod cache;
mod completions;
mod devices;
mod flags;
mod input;
mod inspect;
mod perplexity;
mod progress;
mod quantize;
mod ranks;
mod run;
mod serve;
mod statistics;
mod terminal;
mod tokenize;

use std::ffi::OsString;
use std::io;

use anyhow::Result;
use clap::Parser;

/// Runs language models on your own machine.
#[derive(Parser)]
#[command(name = "vicugna", version, propagate_version = true)]
#[command(after_help = "Start with `vicugna run`. `vicugna COMMAND --help` lists a command's flags.")]
enum Command {
    #[command(aliases = ["cli", "client", "completion", "complete"])]
    Run(Box<run::Run>),
    #[command(alias = "server")]
    Serve(Box<serve::Serve>),
    Bench(bench::Bench),
    Quantize(quantize::Quantize),
    Perplexity(perplexity::Perplexity),
    Tokenize(tokenize::Tokenize),
    Inspect(inspect::Inspect),
    Devices(devices::Devices),
    #[command(aliases = ["download", "get"])]
    Pull(cache::Pull),
    #[command(alias = "ls")]
    List(cache::List),
    Rm(cache::Remove),
    Export(cache::bundle::Export),
    Import(cache::bundle::Import),
    Completions(completions::Completions),
}

fn execute(words: &[OsString]) -> Result<()> {
    match flags::parse(words.iter().cloned(), &[])? {
        Command::Run(run) if run.reply.cache_list => cache::List::default().execute(),
        Command::Serve(serve) if serve.reply.cache_list => cache::List::default().execute(),
        Command::Run(run) if run.reply.engine.devices.list_devices => devices::Devices::default().execute(),
        Command::Serve(serve) if serve.reply.engine.devices.list_devices => devices::Devices::default().execute(),
        Command::Perplexity(own) if own.engine.devices.list_devices => devices::Devices::default().execute(),
        Command::Bench(bench) if bench.list_devices => devices::Devices::default().execute(),
        Command::Run(run) => run.execute(),
        Command::Serve(serve) => serve.execute(words),
        Command::Bench(bench) => bench.execute(),
        Command::Quantize(quantize) => quantize.execute(),
        Command::Perplexity(perplexity) => perplexity.execute(),
        Command::Tokenize(tokenize) => tokenize.execute(),
        Command::Inspect(inspect) => inspect.execute(),
        Command::Devices(devices) => devices.execute(),
        Command::Pull(pull) => pull.execute(),
        Command::List(list) => list.execute(),
        Command::Rm(remove) => remove.execute(),
        Command::Export(export) => export.execute(),
        Command::Import(import) => import.execute(),
        Command::Completions(completions) => completions.execute(),
    }
}

/// Runs a command line, from the program's name on, and returns its exit status. It takes over the process's signals and log.
pub fn main(words: &[OsString]) -> u8 {
    let status = execute(words).map_or_else(report, |()| 0);
    vicugna_api::Ranks::leave();
    status
}

fn report(error: anyhow::Error) -> u8 {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    }
    // The reader, such as `head`, has all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return 0;
    }
    terminal::note(format_args!("error: {error:#}"));
    1
}

#[test]
fn the_flags_are_well_declared() {
    <Command as clap::CommandFactory>::command().debug_assert();
}
