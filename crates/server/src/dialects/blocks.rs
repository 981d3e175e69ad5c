//! A chat reply as a list of blocks, which the dialects only have to spell.

use vicugna_api::text::{Part, ReplyParser};
use vicugna_api::{Finish, Summary};

use super::openai::random_id;

/// Some templates take no other length.
const CALL_ID_LEN: usize = 9;

#[derive(Clone, PartialEq)]
pub enum Kind {
    Reasoning,
    Content,
    /// With the tool's name. The block's text is the arguments.
    Call(String),
}

#[derive(Clone)]
pub struct Block {
    pub kind: Kind,
    pub id: String,
    pub text: String,
}

/// What happens to the block of an index.
pub enum Change {
    Opened,
    Grew(String),
    Closed,
}

#[derive(Clone)]
pub struct Blocks {
    parser: ReplyParser,
    pub list: Vec<Block>,
    /// How many pieces, and so tokens, went by while the reasoning was the last block.
    pub reasoning_pieces: usize,
}

impl Blocks {
    pub fn new(parser: ReplyParser) -> Self {
        Self { parser, list: Vec::new(), reasoning_pieces: 0 }
    }

    pub fn push(&mut self, text: &str) -> Vec<(usize, Change)> {
        let parts = self.parser.push(text);
        let changes = self.take(parts);
        self.reasoning_pieces += usize::from(self.list.last().is_some_and(|last| last.kind == Kind::Reasoning));
        changes
    }

    pub fn finish(&mut self) -> Vec<(usize, Change)> {
        let parts = self.parser.finish();
        let mut changes = self.take(parts);
        changes.extend(self.closing());
        changes
    }

    /// Takes in a whole reply.
    pub fn read(&mut self, text: &str) {
        self.push(text);
        self.finish();
    }

    pub fn calls(&self) -> impl Iterator<Item = (&Block, &str)> {
        self.list
            .iter()
            .filter_map(|block| if let Kind::Call(name) = &block.kind { Some((block, &**name)) } else { None })
    }

    /// Whether the reply has ended in order to hear from its tools.
    pub fn awaits_results(&self, summary: &Summary) -> bool {
        summary.finish == Finish::EndOfTurn && self.calls().next().is_some()
    }

    fn take(&mut self, parts: Vec<Part>) -> Vec<(usize, Change)> {
        let mut changes = Vec::new();
        for part in parts {
            let (kind, text) = match part {
                Part::Reasoning(text) => (Some(Kind::Reasoning), text),
                Part::Content(text) => (Some(Kind::Content), text),
                Part::Call(name) => (Some(Kind::Call(name)), String::new()),
                Part::Arguments(text) => (None, text),
            };
            let goes_on = |kind: &Kind| !text.is_empty() && self.list.last().is_some_and(|last| last.kind == *kind);
            if let Some(kind) = kind.filter(|kind| !goes_on(kind)) {
                changes.extend(self.closing().into_iter().chain([(self.list.len(), Change::Opened)]));
                self.list.push(Block { kind, id: random_id("", CALL_ID_LEN), text: String::new() });
            }
            if let Some(last) = self.list.last_mut().filter(|_| !text.is_empty()) {
                last.text += &text;
                changes.push((self.list.len() - 1, Change::Grew(text)));
            }
        }
        changes
    }

    fn closing(&self) -> Option<(usize, Change)> {
        Some((self.list.len().checked_sub(1)?, Change::Closed))
    }
}
