//! What is asked of a repository.

use std::fmt;

use crate::ModelName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub name: ModelName,
    pub part: Part,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// The model that the name's tag picks, or else the usual one.
    Model,
    /// The GGUF file at exactly this path.
    File(String),
    /// The files of a web page.
    Page,
}

impl From<ModelName> for Wanted {
    fn from(name: ModelName) -> Self {
        Self { name, part: Part::Model }
    }
}

/// As the words that follow `vicugna pull`, fit to paste into a shell.
impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = quoted(&self.name.to_string());
        match &self.part {
            Part::Model => f.write_str(&name),
            Part::File(file) => write!(f, "{name} -hff {}", quoted(file)),
            Part::Page => write!(f, "--ui-from {name}"),
        }
    }
}

fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/@:._-+".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
