//! The kinds of file that can be written.

use std::fmt;
use std::str::FromStr;

use vicugna_formats::Format;

use super::Error;

/// A mix of weight formats, under the name that llama-quantize gives it.
///
/// Its number is the file's `general.file_type`.
#[allow(non_camel_case_types, reason = "these are the names that every model card uses")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Recipe {
    F32 = 0,
    F16 = 1,
    Q4_0 = 2,
    Q4_1 = 3,
    Q8_0 = 7,
    Q5_0 = 8,
    Q5_1 = 9,
    Q4_K_M = 15,
    Q5_K_M = 17,
    Q6_K = 18,
    BF16 = 32,
}

impl Recipe {
    /// Every recipe, from the smallest files to the largest.
    pub const ALL: [Self; 11] = {
        use Recipe::*;
        [Q4_0, Q4_K_M, Q4_1, Q5_0, Q5_K_M, Q5_1, Q6_K, Q8_0, F16, BF16, F32]
    };

    /// The format of most of its weights.
    pub const fn main_format(self) -> Format {
        match self {
            Self::F32 => Format::F32,
            Self::F16 => Format::F16,
            Self::BF16 => Format::BF16,
            Self::Q4_0 => Format::Q4_0,
            Self::Q4_1 => Format::Q4_1,
            Self::Q5_0 => Format::Q5_0,
            Self::Q5_1 => Format::Q5_1,
            Self::Q8_0 => Format::Q8_0,
            Self::Q4_K_M => Format::Q4_K,
            Self::Q5_K_M => Format::Q5_K,
            Self::Q6_K => Format::Q6_K,
        }
    }

    /// Its `general.file_type`.
    pub const fn file_type(self) -> u32 {
        self as u32
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}"))
    }
}

impl FromStr for Recipe {
    type Err = Error;

    /// Reads a recipe's name, the name of its main format, or its number, in any letter case.
    fn from_str(text: &str) -> Result<Self, Error> {
        let names =
            |recipe: Self| [recipe.to_string(), recipe.main_format().to_string(), recipe.file_type().to_string()];
        let found =
            Self::ALL.into_iter().find(|&recipe| names(recipe).iter().any(|name| name.eq_ignore_ascii_case(text)));
        found.ok_or_else(|| Error::UnknownRecipe(text.to_owned()))
    }
}
