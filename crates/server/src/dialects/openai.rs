//! What OpenAI's chat and text completions share: the envelope around the choices.

use std::sync::Arc;
use std::time::SystemTime;

use rand::distr::{Alphanumeric, SampleString};
use serde::Deserialize;
use serde_json::{Value, json};
use vicugna_api::{Finish, Summary};

use super::figures::timings;
use crate::Served;
use crate::body::Body;
use crate::error::Failure;

pub const DONE: Option<&str> = Some("[DONE]");

pub struct Envelope {
    pub model: Arc<Served>,
    id: String,
    created: u64,
    prompts: usize,
    streams_usage: bool,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

impl Envelope {
    pub fn new(model: Arc<Served>, body: &mut Body, id_prefix: &str, prompts: usize) -> Result<Self, Failure> {
        let streams_usage =
            body.take::<StreamOptions>("stream_options")?.is_some_and(|it| it.include_usage == Some(true));
        Ok(Self { model, id: random_id(id_prefix, 32), created: now(), prompts, streams_usage })
    }

    pub fn wrap(&self, object: &str, choices: Vec<Value>) -> Value {
        json!({
            "id": self.id,
            "object": object,
            "created": self.created,
            "model": self.model.name,
            "system_fingerprint": crate::status::BUILD,
            "choices": choices,
        })
    }

    pub fn whole(&self, object: &str, choices: Vec<Value>, summaries: &[Summary]) -> Value {
        // A prompt counts once, however many replies it has.
        let prompts = || summaries.iter().step_by(summaries.len() / self.prompts);
        let prompt_tokens: usize = prompts().map(|summary| summary.prompt_tokens).sum();
        let reply_tokens: usize = summaries.iter().map(|summary| summary.tokens.len()).sum();
        let mut json = self.wrap(object, choices);
        json["usage"] = json!({
            "prompt_tokens": prompt_tokens,
            "completion_tokens": reply_tokens,
            "total_tokens": prompt_tokens + reply_tokens,
            "prompt_tokens_details": { "cached_tokens": prompts().map(|summary| summary.cached_tokens).sum::<usize>() },
        });
        json["timings"] = timings(&summaries[0]);
        json
    }

    /// A choice's last chunk, and after the last choice the usage if it was asked for.
    pub fn ending(&self, object: &str, choice: Value, summary: &Summary, all: Option<&[Summary]>) -> Vec<Value> {
        let mut last = self.wrap(object, vec![choice]);
        last["timings"] = timings(summary);
        let usage = all.filter(|_| self.streams_usage).map(|all| self.whole(object, Vec::new(), all));
        [last].into_iter().chain(usage).collect()
    }
}

pub fn finish_reason(summary: &Summary) -> &'static str {
    if matches!(summary.finish, Finish::EndOfTurn | Finish::Stop(_)) { "stop" } else { "length" }
}

pub fn random_id(prefix: &str, len: usize) -> String {
    prefix.to_owned() + &Alphanumeric.sample_string(&mut rand::rng(), len)
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
