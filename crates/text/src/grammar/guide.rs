//! Follows one reply, token by token, and knows which may come next.

use llguidance::Matcher;

use super::Outline;
use super::budget::Budget;
use crate::{Error, Result, Tokenizer};

/// Its methods take the tokenizer that it was made with. Their errors are the cause in words.
///
/// ```
/// use vicugna_text::{Encoding, Grammar, Guide, Outline, Tokenizer};
///
/// # let mut metadata = vicugna_formats::Metadata::default();
/// # vicugna_text::import::add_tokenizer("tests/fixtures/qwen2".as_ref(), &mut metadata)?;
/// let tokenizer = Tokenizer::from_metadata(&metadata)?;
/// let digits = Grammar::Regex("[0-9]+".into());
/// let mut guide = Guide::new(&tokenizer, &Outline { grammar: Some(&digits), ..Outline::default() })?.unwrap();
///
/// let [seven, letter] = ["7", "x"].map(|text| tokenizer.encode(text, Encoding::PLAIN)[0]);
/// assert_eq!((guide.allows(&tokenizer, seven), guide.allows(&tokenizer, letter)), (Ok(true), Ok(false)));
/// # Ok::<(), vicugna_text::Error>(())
/// ```
#[derive(Clone)]
pub struct Guide {
    matcher: Option<Matcher>,
    budget: Option<Budget>,
}

impl Guide {
    /// `None` if the outline leaves the reply free.
    pub fn new(tokenizer: &Tokenizer, outline: &Outline) -> Result<Option<Self>> {
        let (mut matcher, budget) = (outline.matcher(tokenizer)?, Budget::new(tokenizer, outline));
        if let Some(matcher) = &mut matcher {
            let prefill = tokenizer.encode_continuation(outline.prefill, false);
            if matcher.try_consume_tokens(&prefill).ok() != Some(prefill.len()) {
                let problem = "it does not fit the form that the reply must have".into();
                return Err(Error::Grammar { kind: "assistant's last message", problem });
            }
        }
        Ok((matcher.is_some() || budget.is_some()).then_some(Self { matcher, budget }))
    }

    pub fn allows(&mut self, tokenizer: &Tokenizer, token: u32) -> Result<bool, String> {
        match (self.forced(), &mut self.matcher) {
            (Some(forced), _) => Ok(token == forced),
            (None, None) => Ok(true),
            (None, Some(matcher)) if tokenizer.end_tokens().contains(&token) => may_end(matcher),
            (None, Some(matcher)) if matcher.is_stopped() || tokenizer.piece(token).is_empty() => Ok(false),
            (None, Some(matcher)) => matcher.validate_tokens(&[token]).map(|count| count == 1).map_err(explain),
        }
    }

    /// Sets the logit of each token that may not come next to minus infinity.
    pub fn forbid(&mut self, tokenizer: &Tokenizer, logits: &mut [f32]) -> Result<(), String> {
        let mut keep = |is_allowed: &dyn Fn(u32) -> bool| {
            (0..)
                .zip(&mut *logits)
                .filter(|&(token, _)| !is_allowed(token))
                .for_each(|(_, logit)| *logit = f32::NEG_INFINITY);
        };
        match (self.forced(), &mut self.matcher) {
            (Some(forced), _) => keep(&|token| token == forced),
            (None, None) => {}
            (None, Some(matcher)) => {
                let (may_end, mut mask) = (may_end(matcher)?, matcher.compute_mask_or_eos().map_err(explain)?);
                tokenizer.end_tokens().iter().for_each(|&end| mask.set(end as usize, may_end));
                keep(&|token| (token as usize) < tokenizer.len() && mask.is_allowed(token));
            }
        }
        Ok(())
    }

    /// Takes in the reply's next token, which is not its end.
    pub fn push(&mut self, tokenizer: &Tokenizer, token: u32) -> Result<(), String> {
        self.budget.iter_mut().for_each(|budget| budget.push(tokenizer, token));
        self.matcher.iter_mut().try_for_each(|matcher| matcher.consume_token(token)).map_err(explain)
    }

    fn forced(&self) -> Option<u32> {
        self.budget.as_ref()?.forced()
    }
}

fn may_end(matcher: &mut Matcher) -> Result<bool, String> {
    Ok(matcher.is_accepting().map_err(explain)? || matcher.is_stopped())
}

fn explain(error: impl ToString) -> String {
    match error.to_string().lines().next().unwrap_or_default() {
        "NoExtension" | "NoExtensionBias" => "it can neither go on nor end".to_owned(),
        cause => cause.to_owned(),
    }
}
