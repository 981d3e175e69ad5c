//! `vicugna run`: one answer, or a chat in the terminal.

mod chat;
mod conversation;
mod prompt;

use std::io::{self, IsTerminal};

use anyhow::Result;
use clap::Args;
use vicugna_api::{Model, Purpose};

use crate::flags::reply::ReplyFlags;
use crate::flags::{Count, usage};
use crate::terminal::{self, note};
use conversation::Conversation;
use prompt::PromptFlags;

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0";

/// Answer a prompt, or chat in the terminal
///
/// With -p, -f or piped input it answers once, with only the answer on standard output. With no model named, it uses
/// HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0.
#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    prompt: PromptFlags,
    /// Use the chat template, or continue the prompt as raw text [default: the template if the model has one]
    #[arg(long, aliases = ["-cnv", "!-no-cnv", "!--no-conversation", "!--raw"])]
    conversation: Option<bool>,
    /// In a terminal, stay for a chat after answering the prompt
    #[arg(short, long, aliases = ["-if", "--interactive-first"])]
    interactive: bool,
    /// Leave the chat after one reply
    #[arg(long, alias = "-st")]
    single_turn: bool,
    /// Keep what is typed in this chat out of the history file
    #[arg(long)]
    no_history: bool,
    /// The most tokens in a reply [default: no limit]
    #[arg(short, long, alias = "--predict", env = "LLAMA_ARG_N_PREDICT", value_name = "N")]
    n_predict: Option<Count>,
    /// End the reply before this text; may be repeated
    #[arg(short = 'r', long, alias = "--reverse-prompt", value_name = "TEXT")]
    stop: Vec<String>,
    /// Never end the reply at the model's own end marker
    #[arg(long)]
    ignore_eos: bool,
    /// Tokens of context [default: the model's, or as many as fit in memory]
    #[arg(short, long, env = "LLAMA_ARG_CTX_SIZE", value_name = "N")]
    ctx_size: Option<Count>,
    /// Print the prompt before the answer [default: off]
    #[arg(long, alias = "!--no-display-prompt")]
    display_prompt: Option<bool>,
    /// Report the speed and the seed on standard error [default: on]
    #[arg(long, aliases = ["!--no-show-timings", "!--log-disable"], env = "LLAMA_ARG_SHOW_TIMINGS")]
    show_timings: Option<bool>,
    #[command(flatten)]
    pub reply: ReplyFlags,
}

impl Run {
    pub fn execute(self) -> Result<()> {
        // What can be wrong without the model is found before it is downloaded.
        self.reply.check()?;
        let system = self.prompt.system()?;
        if system.is_some() && self.conversation == Some(false) {
            return Err(usage("a system prompt needs the chat template, which -no-cnv turns off"));
        }
        let is_follower =
            crate::ranks::join(self.reply.engine.devices.has_ranks())?.is_some_and(|own| !own.is_leader());
        // Only rank 0 has the standard input.
        let prompt = if is_follower { None } else { self.prompt.read()? };
        let Some(mut conversation) = self.start(system)? else { return Ok(()) };

        if let Some(prompt) = &prompt {
            if self.display_prompt == Some(true) {
                terminal::print(format!("{prompt}{}", if conversation.is_raw { "" } else { "\n" }))?;
            }
            conversation.answer(prompt)?;
        }
        if prompt.is_none() || self.interactive && !self.single_turn && io::stdin().is_terminal() {
            chat::run(&mut conversation, chat::Options { single_turn: self.single_turn, history: !self.no_history })?;
        }
        Ok(())
    }

    /// `None` on a rank that has followed another.
    fn start(&self, system: Option<String>) -> Result<Option<Conversation>> {
        let options = self.reply.options(self.ctx_size)?;
        let name = self.reply.model.name().unwrap_or_else(|| {
            note(format_args!("no model is named, so this is {DEFAULT_MODEL}"));
            DEFAULT_MODEL.as_ref()
        });
        let path = self.reply.model.fetch_named(name)?;
        if crate::ranks::has_followed(&path, &options)? {
            return Ok(None);
        }
        let model = Model::open(path, &options)?;
        terminal::warn(model.warnings());
        model.info().expect(Purpose::Generate)?;
        let is_raw = !self.conversation.unwrap_or(model.has_chat_template() || system.is_some());
        if is_raw && self.conversation.is_none() {
            note("the model has no chat template, so it continues the prompt as raw text");
        }

        let mut settings = self.reply.settings(&model, self.n_predict)?;
        settings.ignore_eos = self.ignore_eos;
        settings.stop = self.stop.iter().map(|stop| self.prompt.typed(stop)).collect::<Result<_>>()?;
        let show_speed = self.show_timings != Some(false);
        Ok(Some(Conversation { model, settings, system, turns: Vec::new(), is_raw, show_speed }))
    }
}
