//! The stages of the chain, and the ways to write their order.

use std::fmt;

use crate::InvalidSetting;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Penalties,
    Dry,
    TopNSigma,
    TopK,
    TypicalP,
    TopP,
    MinP,
    Xtc,
    Temperature,
    Infill,
}

impl Stage {
    pub const DEFAULT_ORDER: [Self; 9] = [
        Self::Penalties,
        Self::Dry,
        Self::TopNSigma,
        Self::TopK,
        Self::TypicalP,
        Self::TopP,
        Self::MinP,
        Self::Xtc,
        Self::Temperature,
    ];

    /// Reads the value of `--samplers`. Letter case, `_` and `-` do not matter.
    ///
    /// ```
    /// use vicugna_engine::Stage;
    ///
    /// assert_eq!(Stage::parse_names("Top-K; temp")?, [Stage::TopK, Stage::Temperature]);
    /// assert_eq!(Stage::parse_letters("edskypmxt")?, Stage::DEFAULT_ORDER);
    /// # Ok::<(), vicugna_engine::InvalidSetting>(())
    /// ```
    pub fn parse_names(names: &str) -> Result<Vec<Self>, InvalidSetting> {
        const NAMES: &str = "penalties, dry, top_n_sigma, top_k, typ_p, top_p, min_p, xtc, temperature or infill";
        let plain = |name: &str| name.replace(['_', '-'], "").to_ascii_lowercase();
        let parse = |name: &str| {
            let wanted = plain(name);
            let stage = Self::all().find(|stage| stage.spellings().1.iter().any(|&it| plain(it) == wanted));
            stage.ok_or_else(|| InvalidSetting::new("a sampler", NAMES, format!("{name:?}")))
        };
        names.split([';', ',']).map(str::trim).filter(|name| !name.is_empty()).map(parse).collect()
    }

    /// Reads the value of `--sampling-seq`.
    pub fn parse_letters(letters: &str) -> Result<Vec<Self>, InvalidSetting> {
        let parse = |letter: char| {
            let stage = Self::all().find(|stage| stage.spellings().0 == letter.to_ascii_lowercase());
            stage.ok_or_else(|| InvalidSetting::new("a sampler's letter", "one of edskypmxti", format!("{letter:?}")))
        };
        letters.trim().chars().map(parse).collect()
    }

    fn all() -> impl Iterator<Item = Self> {
        Self::DEFAULT_ORDER.into_iter().chain([Self::Infill])
    }

    fn spellings(self) -> (char, &'static [&'static str]) {
        match self {
            Self::Penalties => ('e', &["penalties"]),
            Self::Dry => ('d', &["dry"]),
            Self::TopNSigma => ('s', &["top_n_sigma"]),
            Self::TopK => ('k', &["top_k"]),
            Self::TypicalP => ('y', &["typ_p", "typ", "typical", "typical_p"]),
            Self::TopP => ('p', &["top_p", "nucleus"]),
            Self::MinP => ('m', &["min_p"]),
            Self::Xtc => ('x', &["xtc"]),
            Self::Temperature => ('t', &["temperature", "temp"]),
            Self::Infill => ('i', &["infill"]),
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.spellings().1[0])
    }
}
