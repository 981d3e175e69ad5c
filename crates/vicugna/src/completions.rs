//! `vicugna completions`: a script that teaches a shell the commands and their flags.

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{Command, flags, terminal};

/// Print a shell's completions, as in `source <(vicugna completions bash)`
#[derive(Args)]
pub struct Completions {
    /// bash, elvish, fish, powershell or zsh
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<()> {
        let (mut command, mut script) = (Command::command().mut_subcommands(flags::as_typed), Vec::new());
        clap_complete::generate(self.shell, &mut command, "vicugna", &mut script);
        Ok(terminal::print(script)?)
    }
}
