//! A prompt's tokens, with what its reply must keep to and how it is read.

use std::sync::Arc;

use crate::engine::{Constraint, Engine, Request};
use crate::settings::breaker_spellings;
use crate::text::{Chat, Guide, Outline, ReplyParser, Thinking, Tools};
use crate::{Language, Message, Result, Settings, Stage, engine};

/// Enough of a prompt's last tokens to spell a marker and the space after it.
const PROMPT_END: usize = 16;

#[derive(Clone)]
pub struct Prompt {
    pub tokens: Vec<u32>,
    /// For the text of the reply.
    pub parser: ReplyParser,
    /// The tokens of the oldest turns, if [`Settings::context_shift`] has left them out.
    pub dropped_tokens: usize,
    guide: Option<Guide>,
    /// How many tokens the system prompt and the tools take, if the context may shift.
    system_tokens: usize,
}

impl Language {
    /// Exactly these tokens, to be continued.
    pub fn raw_prompt(&self, tokens: Vec<u32>, settings: &Settings) -> Result<Prompt> {
        let guide = Guide::new(&self.tokenizer, &Outline { grammar: settings.grammar.as_ref(), ..Outline::default() })?;
        let system_tokens = self.tokenizer.adds_bos().into();
        Ok(Prompt { tokens, parser: ReplyParser::default(), dropped_tokens: 0, guide, system_tokens })
    }

    /// The chat as the template is given it, and the calls that its reply may make. Its own variables come before
    /// those of the `settings`.
    pub fn adapt(&self, mut chat: Chat, settings: &Settings) -> Result<(Chat, Option<Tools>)> {
        chat.variables = settings.template_variables.clone().into_iter().chain(chat.variables).collect();
        let tools = self.template()?.adapt(&self.tokenizer, &mut chat)?;
        if !chat.prefill.is_empty() || settings.keeps_reasoning && settings.grammar.is_some() && tools.is_none() {
            self.template()?.skip_to_answer(&mut chat);
        }
        Ok((chat, tools))
    }

    pub fn chat_prompt(&self, chat: Chat, settings: &Settings, context: usize) -> Result<Prompt> {
        let (template, tokenizer, (chat, tools)) = (self.template()?, &self.tokenizer, self.adapt(chat, settings)?);
        let mut tokens = template.encode(tokenizer, &chat)?;
        let (whole, mut system_tokens) = (tokens.len(), 0);
        if settings.context_shift.is_some() {
            tokens = self.trim(&chat, tokens, context)?;
            system_tokens = self.system_tokens(&chat, &tokens)?;
        }
        // Before the work of a grammar.
        Engine::check_length(tokens.len(), context)?;

        let (prefill, thoughts) = ([chat.header, &chat.prefill].concat(), template.thoughts());
        let end = tokenizer.spell(&tokens[tokens.len().saturating_sub(PROMPT_END + prefill.len())..]);
        // A model that cannot think must not get round its grammar by pretending to.
        let may_think = thoughts.is_some() || settings.grammar.is_none() && tools.is_none();
        let outline = Outline {
            thoughts: thoughts.unwrap_or_default(),
            thinking: Thinking::after(
                end.strip_suffix(&prefill).unwrap_or(&end),
                thoughts.unwrap_or_default(),
                may_think,
            ),
            keeps_reasoning: settings.keeps_reasoning,
            reasoning_budget: settings.reasoning_budget,
            grammar: settings.grammar.as_ref(),
            tools: tools.as_ref(),
            prefill: &prefill,
        };
        let (parser, guide) = (ReplyParser::new(&outline), Guide::new(tokenizer, &outline)?);
        Ok(Prompt { dropped_tokens: whole.saturating_sub(tokens.len()), tokens, parser, guide, system_tokens })
    }

    /// Leaves out the oldest 1, 2, 4 or more turns until the chat fits, so that its start seldom changes.
    fn trim(&self, chat: &Chat, mut tokens: Vec<u32>, context: usize) -> Result<Vec<u32>> {
        let is_question = |&at: &usize| chat.messages[at].role() == "user";
        let (turns, mut dropped) = (Vec::from_iter((0..chat.messages.len()).filter(is_question)), 0);
        while tokens.len() > context && dropped + 1 < turns.len() {
            dropped = (2 * dropped).clamp(1, turns.len() - 1);
            let mut shorter = chat.clone();
            shorter.messages.drain(turns[0]..turns[dropped]);
            tokens = self.template()?.encode(&self.tokenizer, &shorter)?;
        }
        Ok(tokens)
    }

    /// What a chat's tokens share with those of one that has only its system prompt and tools.
    fn system_tokens(&self, chat: &Chat, tokens: &[u32]) -> Result<usize> {
        let system = chat.messages.iter().take_while(|message| message.role() == "system").cloned();
        let bare = Chat { messages: system.chain([Message::user("\u{1}")]).collect(), ..chat.clone() };
        Ok(self.template()?.encode(&self.tokenizer, &bare)?.iter().zip(tokens).take_while(|(a, b)| a == b).count())
    }
}

impl Prompt {
    pub(crate) fn request(self, settings: &Settings, language: &Arc<Language>) -> Result<Request> {
        let (mut sampling, end_tokens) = (settings.sampling.clone(), language.tokenizer.end_tokens().to_vec());
        // A grammar that has run out allows nothing else.
        if settings.ignore_eos && self.guide.is_none() {
            sampling.logit_bias.extend(end_tokens.iter().map(|&token| (token, f32::NEG_INFINITY)));
        }
        let breakers = if sampling.runs(Stage::Dry) { &settings.dry_breakers[..] } else { &[] };
        Ok(Request {
            prompt: self.tokens,
            sampling,
            max_tokens: settings.max_tokens,
            end_tokens,
            dry_breakers: breaker_spellings(breakers, &language.tokenizer).map_err(engine::Error::from)?,
            most_drafted: settings.most_drafted,
            logprobs: settings.logprobs,
            reuse: settings.reuse,
            strengths: settings.strengths.clone(),
            constraint: self.guide.map(|guide| Box::new(Guided(guide, language.clone())) as _),
            lexicon: Some(language.clone()),
            shift_keeps: settings.context_shift.map(|kept| kept.max(self.system_tokens)),
        })
    }
}

struct Guided(Guide, Arc<Language>);

impl Constraint for Guided {
    fn allows(&mut self, token: u32) -> Result<bool, String> {
        self.0.allows(&self.1.tokenizer, token)
    }

    fn forbid(&mut self, logits: &mut [f32]) -> Result<(), String> {
        self.0.forbid(&self.1.tokenizer, logits)
    }

    fn push(&mut self, token: u32) -> Result<(), String> {
        self.0.push(&self.1.tokenizer, token)
    }
}
