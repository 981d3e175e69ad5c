//! The turns so far, and the printing of the next reply.

use anyhow::Result;
use vicugna_api::{Finish, Message, Model, Settings, Summary};

use crate::terminal::{note, print};

pub struct Conversation {
    pub model: Model,
    pub settings: Settings,
    pub system: Option<String>,
    /// Each question and its answer.
    pub turns: Vec<(String, String)>,
    /// Whether each prompt is continued by itself, with no template.
    pub is_raw: bool,
    pub show_speed: bool,
}

impl Conversation {
    /// Prints the reply as it comes. A turn that fails, or is stopped before its first word, is forgotten.
    pub fn answer(&mut self, prompt: &str) -> Result<Finish> {
        let messages = self.messages(prompt);
        let mut reply = match self.is_raw {
            true => self.model.complete(prompt, &self.settings)?,
            false => self.model.chat(&messages, &self.settings)?,
        };
        let mut is_mid_line = false;
        let streamed = reply.by_ref().try_for_each(|piece| -> Result<()> {
            let piece = piece?;
            is_mid_line = piece.chars().last().map_or(is_mid_line, |last| last != '\n');
            Ok(print(piece)?)
        });
        if is_mid_line {
            print("\n")?;
        }
        streamed?;

        let summary = reply.finish()?;
        if summary.finish == Finish::ContextFull {
            let context = self.model.info().context;
            note(format_args!("the reply was cut short: the context of {context} tokens is full (-c sets its size)"));
        }
        if summary.dropped_tokens > 0 {
            note(format_args!("the context was full, so {} of its oldest tokens were dropped", summary.dropped_tokens));
        }
        if self.show_speed {
            note(speed(&summary));
        }
        if summary.finish != Finish::Interrupted || !summary.text.is_empty() {
            self.turns.push((prompt.to_owned(), summary.text));
        }
        Ok(summary.finish)
    }

    fn messages(&self, prompt: &str) -> Vec<Message> {
        let turns =
            self.turns.iter().flat_map(|(question, answer)| [Message::user(question), Message::assistant(answer)]);
        self.system.iter().map(Message::system).chain(turns).chain([Message::user(prompt)]).collect()
    }
}

fn speed(summary: &Summary) -> String {
    let rate = |speed: Option<f64>| speed.map(|speed| format!(", {speed:.1} t/s")).unwrap_or_default();
    let cached = if summary.cached_tokens > 0 { format!(" ({} cached)", summary.cached_tokens) } else { String::new() };
    let guessed =
        if summary.accepted_tokens > 0 { format!(" ({} guessed)", summary.accepted_tokens) } else { String::new() };
    format!(
        "[ prompt: {} tokens{cached}{} | reply: {} tokens{guessed}{} | seed: {} ]",
        summary.prompt_tokens,
        rate(summary.prompt_speed()),
        summary.tokens.len(),
        rate(summary.reply_speed()),
        summary.seed,
    )
}
