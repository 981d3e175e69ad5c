//! `vicugna tokenize`: a text's tokens, as llama-tokenize prints them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{ArgGroup, Args};
use vicugna_api::text::Encoding;

use crate::flags::model::ModelFlags;
use crate::input;
use crate::terminal::{self, print};

/// Show the tokens of a text
///
/// The text is taken exactly: a final line feed, carriage returns and a byte order mark all become tokens.
#[derive(Args)]
#[command(group = ArgGroup::new("text").args(["prompt", "file", "stdin"]).required(true).multiple(true))]
pub struct Tokenize {
    /// The text
    #[arg(short, long, value_name = "TEXT")]
    prompt: Option<String>,
    /// A file that holds the text
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Read the text from standard input
    #[arg(long)]
    stdin: bool,
    /// Print only the ids, as [1, 2, 3]
    #[arg(long)]
    ids: bool,
    /// Print the number of tokens last
    #[arg(long)]
    show_count: bool,
    /// Leave out the start marker that the model asks for
    #[arg(long)]
    no_bos: bool,
    /// Treat control tokens such as <|im_end|> as plain text
    #[arg(long)]
    no_parse_special: bool,
    /// Read \n, \r, \t, \', \", \\ and \xNN as escapes [default: on]
    #[arg(short, long, alias = "!--no-escape")]
    escape: Option<bool>,
    #[command(flatten)]
    model: ModelFlags,
}

impl Tokenize {
    pub fn execute(self) -> Result<()> {
        let tokenizer = vicugna_api::open_tokenizer(self.model.fetch()?)?;
        terminal::warn(tokenizer.warnings());
        let encoding =
            Encoding { add_special: tokenizer.adds_bos() && !self.no_bos, parse_special: !self.no_parse_special };
        let tokens = tokenizer.encode(&self.text()?, encoding);

        let line = |&token: &u32| [format!("{token:6} -> '").as_bytes(), tokenizer.piece(token), b"'\n"].concat();
        print(if self.ids { format!("{tokens:?}\n").into_bytes() } else { tokens.iter().flat_map(line).collect() })?;
        if self.show_count {
            print(format!("Total number of tokens: {}\n", tokens.len()))?;
        }
        Ok(())
    }

    fn text(&self) -> Result<String> {
        let text = match self.stdin.then_some(Path::new("-")).or(self.file.as_deref()) {
            Some(path) => input::read(path).inspect(|text| {
                if text.starts_with(input::BOM) || text.contains("\r\n") {
                    terminal::warn(&["the text has a byte order mark or CRLF line ends, which `run` would drop"]);
                }
            })?,
            None => self.prompt.clone().unwrap_or_default(),
        };
        if self.escape == Some(false) { Ok(text) } else { input::unescape(&text) }
    }
}
