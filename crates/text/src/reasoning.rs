//! Tells a model's thinking from its answer, in a stream of text.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parts {
    pub reasoning: String,
    pub content: String,
}

/// Splits off the `<think>` block that starts a reply, with the white space around it. The result does not depend on
/// how the text was cut into pieces.
///
/// ```
/// let mut filter = vicugna_text::ReasoningFilter::after("assistant\n");
/// assert_eq!(filter.push("<think>\nHm.\n</th").reasoning, "Hm.");
/// assert_eq!(filter.push("ink>\n\nYes.").content, "Yes.");
/// ```
#[derive(Clone, Debug)]
pub struct ReasoningFilter {
    place: Place,
    /// Whether white space is dropped, as it is after a marker.
    skips_space: bool,
    held: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Start,
    Reasoning,
    Content,
}

impl ReasoningFilter {
    /// For the reply to a prompt, whose template may have opened the block.
    pub fn after(prompt_end: &str) -> Self {
        let is_open = prompt_end.trim_end().ends_with(OPEN);
        Self { place: if is_open { Place::Reasoning } else { Place::Start }, skips_space: is_open, held: String::new() }
    }

    /// Takes everything as content.
    pub fn off() -> Self {
        Self { place: Place::Content, skips_space: false, held: String::new() }
    }

    /// Takes the next piece of the reply, and returns what is now certain.
    pub fn push(&mut self, text: &str) -> Parts {
        self.held.push_str(text);
        let mut parts = Parts::default();
        if self.place == Place::Start {
            match self.held.trim_start() {
                start if start.starts_with(OPEN) => {
                    self.pass(self.held.len() - start.len() + OPEN.len(), Place::Reasoning)
                }
                start if OPEN.starts_with(start) => return parts,
                _ => self.place = Place::Content,
            }
        }
        self.skip_space();
        if self.place == Place::Reasoning {
            let Some(end) = self.held.find(CLOSE) else {
                let mut starts = (1..CLOSE.len()).map(|len| &CLOSE[..len]);
                let certain =
                    starts.find_map(|start| self.held.strip_suffix(start)).unwrap_or(&self.held).trim_end().len();
                return Parts { reasoning: self.held.drain(..certain).collect(), ..parts };
            };
            parts.reasoning = self.held[..end].trim_end().to_owned();
            self.pass(end + CLOSE.len(), Place::Content);
            self.skip_space();
        }
        Parts { content: std::mem::take(&mut self.held), ..parts }
    }

    /// Ends the reply, and returns what was held back.
    pub fn finish(&mut self) -> Parts {
        let held = std::mem::take(&mut self.held);
        match self.place {
            Place::Reasoning => Parts { reasoning: held.trim_end().to_owned(), ..Parts::default() },
            Place::Start | Place::Content => Parts { content: held, ..Parts::default() },
        }
    }

    fn pass(&mut self, marker_end: usize, place: Place) {
        self.held.drain(..marker_end);
        (self.place, self.skips_space) = (place, true);
    }

    fn skip_space(&mut self) {
        if self.skips_space {
            self.held.drain(..self.held.len() - self.held.trim_start().len());
            self.skips_space = self.held.is_empty();
        }
    }
}
