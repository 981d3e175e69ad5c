//! Holds a reply to a JSON Schema, a regular expression, a GBNF grammar or the form of tool calls, through llguidance.

mod arguments;
mod budget;
mod gbnf;
mod guide;
mod lark;
mod schema;

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value, json};

use crate::calls::Arguments;
use crate::{Error, Result, Thinking, Thoughts, Tokenizer, Tools};
pub use guide::Guide;

/// The most text in a regular expression or a GBNF grammar.
const MOST_BYTES: usize = 1 << 20;
/// llguidance's compiler calls itself for each rule that a rule names. Only what is used of this is taken.
const COMPILER_STACK: usize = 256 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Grammar {
    JsonSchema(Value),
    /// In the syntax of Rust's `regex` crate. It must match the whole reply.
    Regex(String),
    /// llama.cpp's notation, starting from the rule `root`.
    Gbnf(String),
}

/// What a reply is made of: thinking, and then an answer or calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outline<'a> {
    pub thoughts: &'static Thoughts,
    pub thinking: Thinking,
    /// Whether thinking counts as content. A grammar then allows none, unless the prompt has begun it.
    pub keeps_reasoning: bool,
    /// The most tokens of thinking.
    pub reasoning_budget: Option<usize>,
    pub grammar: Option<&'a Grammar>,
    pub tools: Option<&'a Tools>,
    /// The reply's start, which is in the prompt.
    pub prefill: &'a str,
}

impl Grammar {
    /// Finds what is wrong with it whatever the model.
    pub fn check(&self) -> Result<()> {
        match self {
            // The names of tokens cannot be looked up yet.
            Self::Gbnf(source) => gbnf::to_lark(source, &|_| Some(0)).map(drop).map_err(|problem| self.fault(problem)),
            _ => compile(
                &factory(ApproximateTokEnv::single_byte_env()),
                TopLevelGrammar::from_lark(self.to_lark(&|_| None)?),
            )
            .map(drop)
            .map_err(|problem| self.fault(problem)),
        }
    }

    /// A grammar of its own, whose rule `start` is the answer.
    fn to_lark(&self, token: &dyn Fn(&str) -> Option<u32>) -> Result<String> {
        let lark = match self {
            Self::Regex(text) | Self::Gbnf(text) if text.len() > MOST_BYTES => {
                Err("it is past the limit of 1 MiB".into())
            }
            Self::Regex(regex) => Ok(format!("start: {}", lark::regex(regex))),
            Self::Gbnf(source) => gbnf::to_lark(source, token),
            Self::JsonSchema(schema) => schema::to_lark(schema, true).map(|rule| format!("start: {rule}")),
        };
        lark.map_err(|problem| self.fault(problem))
    }

    fn fault(&self, problem: String) -> Error {
        let kind = match self {
            Self::JsonSchema(_) => "JSON schema",
            Self::Regex(_) => "regular expression",
            Self::Gbnf(_) => "grammar",
        };
        Error::Grammar { kind, problem }
    }
}

impl Outline<'_> {
    fn matcher(&self, tokenizer: &Tokenizer) -> Result<Option<Matcher>> {
        if self.grammar.is_none() && self.tools.is_none() {
            return Ok(None);
        }
        let factory = factory_for(tokenizer);
        let answer = self.grammar.map(|grammar| grammar.to_lark(&|name| tokenizer.id(name))).transpose()?;
        let tools = self.tools.map_or(&[][..], |tools| &tools.callable);
        let fault = |name: &str, problem| Error::Tools(format!("the parameters of `{name}`: {problem}"));
        let notation = self.tools.map_or(&Arguments::Json, |tools| &tools.syntax.arguments);
        let rules = tools.iter().enumerate().map(|(index, tool)| {
            arguments::rules(notation, index, &tool.parameters, tool.is_strict).map_err(|it| fault(&tool.name, it))
        });
        let mut arguments = rules.collect::<Result<Vec<_>>>()?;
        if let Ok(matcher) = compile(factory, lark::reply(self, answer.as_deref(), &arguments)?) {
            return Ok(Some(matcher));
        }

        // Find the culprit. A tool that is not strict makes do with any object.
        let alone = |lark: String| compile(factory, TopLevelGrammar::from_lark(lark));
        if let Some((grammar, answer)) = self.grammar.zip(answer.clone()) {
            alone(answer).map_err(|problem| grammar.fault(problem))?;
        }
        for (index, (tool, rules)) in tools.iter().zip(&mut arguments).enumerate() {
            match alone(format!("start: {}\n{rules}", arguments::name(index))) {
                Err(problem) if tool.is_strict => return Err(fault(&tool.name, problem)),
                Err(_) => {
                    *rules =
                        arguments::rules(notation, index, &json!({ "type": "object" }), true).expect("a sound schema")
                }
                Ok(_) => {}
            }
        }
        compile(factory, lark::reply(self, answer.as_deref(), &arguments)?).map(Some).map_err(Error::Tools)
    }
}

pub fn factory_for(tokenizer: &Tokenizer) -> &ParserFactory {
    tokenizer.grammars.get_or_init(|| factory(token_trie(tokenizer)))
}

fn token_trie(tokenizer: &Tokenizer) -> TokEnv {
    let word = |id| match tokenizer.is_control(id) {
        true => [&[TokTrie::SPECIAL_TOKEN_MARKER], tokenizer.piece(id)].concat(),
        false => tokenizer.piece(id).to_vec(),
    };
    // The end is a token past the model's own, since the guide decides about those itself.
    let mut words = Vec::from_iter((0..tokenizer.len() as u32).map(word));
    words.push(b"\xff<end>".to_vec());
    let info = TokRxInfo::new(words.len() as u32, tokenizer.len() as u32);
    Arc::new(ApproximateTokEnv::new(TokTrie::from(&info, &words)))
}

fn factory(tokens: TokEnv) -> ParserFactory {
    let mut factory = ParserFactory::new_simple(&tokens).expect("llguidance's own patterns are valid");
    let limits = factory.quiet().limits_mut();
    // They would quote the reply.
    limits.verbose_errors = false;
    // A recursive GBNF grammar is parsed byte by byte, for each token of the vocabulary.
    limits.step_max_items = 20_000_000;
    // An object's optional properties take four each.
    limits.max_items_in_row = 20_000;
    factory
}

fn compile(factory: &ParserFactory, grammar: TopLevelGrammar) -> Result<Matcher, String> {
    let parser = std::thread::scope(|scope| {
        let compiler = std::thread::Builder::new().stack_size(COMPILER_STACK);
        let compiler =
            compiler.spawn_scoped(scope, || factory.create_parser(grammar)).map_err(|error| error.to_string())?;
        compiler.join().map_err(|_| "its compiler failed".to_owned())
    })?;
    parser.map(|parser| Matcher::new(Ok(parser))).map_err(|error| lark::cause(&error.to_string()))
}
