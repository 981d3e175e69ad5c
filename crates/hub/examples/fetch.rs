//! Prints the local path of a model: `cargo run -p vicugna-hub --example fetch -- owner/repo[:quant] [FILE]`.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use vicugna_hub::{Hub, Options, Progress, Result};

fn fetch(name: &str, file: Option<&str>) -> Result<PathBuf> {
    Hub::new(Options::from_env())?.find(&name.parse()?, file)?.download(&mut |progress| match progress {
        Progress::Downloading { done, total, .. } if done < total => {}
        _ => eprintln!("{progress:?}"),
    })
}

fn main() -> ExitCode {
    match fetch(&env::args().nth(1).unwrap_or_default(), env::args().nth(2).as_deref()) {
        Ok(path) => println!("{}", path.display()),
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
