//! Stop strings, applied to a stream of text.

/// Passes text through until a stop string is complete, and never lets a part of that string out.
///
/// The reply ends at the first byte that completes any stop string, so the result does not depend on how the text was
/// cut into pieces. The work is linear in the text for each stop string.
///
/// ```
/// let mut filter = vicugna_text::StopFilter::new(["red fox"]);
/// assert_eq!(filter.push("a red"), "a ");
/// assert_eq!(filter.push(" fox ran"), "");
/// assert_eq!(filter.matched(), Some("red fox"));
/// ```
#[derive(Clone, Debug, Default)]
pub struct StopFilter {
    stops: Vec<Stop>,
    held: String,
    matched: Option<usize>,
}

impl StopFilter {
    /// Empty strings are ignored.
    pub fn new(stops: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let stops = stops.into_iter().map(Into::into).filter(|text| !text.is_empty()).map(Stop::new).collect();
        Self { stops, ..Self::default() }
    }

    /// Takes the next piece of the reply and returns the text that is now safe to send.
    pub fn push(&mut self, text: &str) -> String {
        if self.matched.is_some() {
            return String::new();
        }
        let before = self.held.len();
        self.held.push_str(text);
        for (offset, byte) in text.bytes().enumerate() {
            self.stops.iter_mut().for_each(|stop| stop.advance(byte));
            let complete = self.stops.iter().enumerate().filter(|(_, stop)| stop.seen == stop.text.len());
            if let Some((index, stop)) = complete.max_by_key(|(_, stop)| stop.seen) {
                self.matched = Some(index);
                self.held.truncate(before + offset + 1 - stop.seen);
                return self.finish();
            }
        }
        let undecided = self.stops.iter().map(|stop| stop.seen).max().unwrap_or(0);
        self.held.drain(..self.held.len() - undecided).collect()
    }

    /// The stop string that ended the reply, once one has.
    pub fn matched(&self) -> Option<&str> {
        self.matched.map(|index| self.stops[index].text.as_str())
    }

    /// Ends the reply and returns the text that was held back as the possible start of a stop string.
    pub fn finish(&mut self) -> String {
        self.stops.iter_mut().for_each(|stop| stop.seen = 0);
        std::mem::take(&mut self.held)
    }
}

/// A Knuth-Morris-Pratt matcher, whose state is exactly the number of bytes to hold back.
#[derive(Clone, Debug)]
struct Stop {
    text: String,
    /// For each length, the longest shorter prefix of `text` that also ends the prefix of that length.
    borders: Vec<usize>,
    seen: usize,
}

impl Stop {
    fn new(text: String) -> Self {
        let mut stop = Self { text, borders: vec![0, 0], seen: 0 };
        for index in 1..stop.text.len() {
            stop.advance(stop.text.as_bytes()[index]);
            stop.borders.push(stop.seen);
        }
        Self { seen: 0, ..stop }
    }

    fn advance(&mut self, byte: u8) {
        let text = self.text.as_bytes();
        while self.seen > 0 && text[self.seen] != byte {
            self.seen = self.borders[self.seen];
        }
        self.seen += usize::from(text[self.seen] == byte);
    }
}
