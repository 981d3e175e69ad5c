//! What a program's output is for.

use crate::Result;
use crate::settings::Settings;

/// The family's key that says so, with llama.cpp's numbers.
pub const POOLING_KEY: &str = "pooling_type";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Logits of the next token.
    Generate,
    /// Hidden states.
    Embed(Pooling),
    /// How well a document answers a query: a classifier's output, or without one, logits.
    Rank,
}

/// How the rows of a text become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// They stay apart.
    None,
    Mean,
    First,
    Last,
}

impl Purpose {
    const NUMBERED: [Self; 5] = [
        Self::Embed(Pooling::None),
        Self::Embed(Pooling::Mean),
        Self::Embed(Pooling::First),
        Self::Embed(Pooling::Last),
        Self::Rank,
    ];

    /// Its value under [`POOLING_KEY`]. A model that generates has none.
    pub fn number(self) -> Option<u32> {
        Self::NUMBERED.iter().position(|&purpose| purpose == self).map(|number| number as u32)
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Generate => "generate text",
            Self::Embed(_) => "embed",
            Self::Rank => "rank",
        }
    }

    pub(crate) fn stated(settings: Settings) -> Result<Option<Self>> {
        let Some(number) = settings.optional::<usize>(POOLING_KEY)? else { return Ok(None) };
        settings.require(POOLING_KEY, number, number < Self::NUMBERED.len(), "from 0 to 4")?;
        Ok(Some(Self::NUMBERED[number]))
    }
}
