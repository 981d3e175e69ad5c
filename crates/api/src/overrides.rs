//! Changes to what a model's file says of itself.

use crate::formats::{Metadata, Value};
use crate::models::POOLING_KEY;
use crate::{Pooling, Purpose, Result};

/// The default changes nothing.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// GGUF keys by their full names. They are set first.
    pub keys: Vec<(String, Value)>,
    /// Makes a language model embed, by its last token unless `purpose` or the model says otherwise.
    pub embeds: bool,
    pub purpose: Option<Purpose>,
    pub rope: RopeScaling,
}

/// Lengthens the context by turning positions more slowly.
#[derive(Clone, Debug, Default)]
pub struct RopeScaling {
    /// `none`, `linear` or `yarn`.
    pub rule: Option<String>,
    pub factor: Option<f32>,
    pub base: Option<f32>,
    /// YaRN's settings.
    pub original_context: Option<u32>,
    pub beta_fast: Option<f32>,
    pub beta_slow: Option<f32>,
}

impl Overrides {
    pub fn apply(&self, metadata: &mut Metadata) -> Result<()> {
        self.set_keys(metadata);
        let family = metadata.get::<&str>("general.architecture")?.to_owned();
        let key = |name: &str| format!("{family}.{name}");

        let is_decoder = metadata.optional(&key("attention.causal"))? != Some(false);
        let is_unset = self.embeds && is_decoder && !metadata.contains(&key(POOLING_KEY));
        match self.purpose.or(is_unset.then_some(Purpose::Embed(Pooling::Last))).map(Purpose::number) {
            Some(Some(number)) => metadata.insert(key(POOLING_KEY), number),
            Some(None) => drop(metadata.remove(&key(POOLING_KEY))),
            None => {}
        }
        self.rope.apply(metadata, key)
    }

    pub(crate) fn set_keys(&self, metadata: &mut Metadata) {
        self.keys.iter().for_each(|(key, value)| metadata.insert(key, value.clone()));
    }
}

impl RopeScaling {
    fn apply(&self, metadata: &mut Metadata, key: impl Fn(&str) -> String) -> Result<()> {
        const RULE: &str = "rope.scaling.type";
        const ORIGINAL: &str = "rope.scaling.original_context_length";
        for (name, value) in [
            (RULE, self.rule.as_deref().map(Value::from)),
            ("rope.scaling.factor", self.factor.map(Value::from)),
            ("rope.freq_base", self.base.map(Value::from)),
            (ORIGINAL, self.original_context.map(Value::from)),
            ("rope.scaling.yarn_beta_fast", self.beta_fast.map(Value::from)),
            ("rope.scaling.yarn_beta_slow", self.beta_slow.map(Value::from)),
        ] {
            value.into_iter().for_each(|value| metadata.insert(key(name), value));
        }
        if let Some(factor) = self.factor
            && metadata.optional::<&str>(&key(RULE))? != Some("none")
        {
            let stated: u32 = metadata.get(&key("context_length"))?;
            let original = metadata.optional(&key(ORIGINAL))?.unwrap_or(stated);
            metadata.insert(key(ORIGINAL), original);
            metadata.insert(key("context_length"), stated.max((original as f32 * factor) as u32));
        }
        Ok(())
    }
}
