//! llama-bench's lists of numbers: `a,b`, `first-last`, `first-last+step` and `first-last*factor`.

use std::iter::successors;
use std::str::FromStr;

/// More tests than anybody waits for.
pub const MAX_TESTS: usize = 10_000;

/// One item of a list: a number, or the numbers of a range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range(Vec<usize>);

pub fn flatten(ranges: &[Range]) -> Vec<usize> {
    ranges.iter().flat_map(|range| &range.0).copied().collect()
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| {
            text.trim().parse::<u32>().map_err(|_| "use N, FIRST-LAST, FIRST-LAST+STEP or FIRST-LAST*FACTOR".to_owned())
        };
        let (first, rest) = text.split_once('-').unwrap_or((text, text));
        let (last, factor, step) = match (rest.split_once('*'), rest.split_once('+')) {
            (Some((last, factor)), _) => (last, number(factor)?, 0),
            (_, Some((last, step))) => (last, 1, number(step)?),
            _ => (rest, 1, 1),
        };
        let (first, last) = (number(first)?, number(last)?);
        let next = |value: &u32| value.checked_mul(factor)?.checked_add(step);
        if last < first || next(&first).is_some_and(|second| second <= first) {
            return Err("the range must rise".to_owned());
        }
        let values = successors(Some(first), next).take_while(|&value| value <= last);
        let values: Vec<_> = values.take(MAX_TESTS + 1).map(|value| value as usize).collect();
        if values.len() > MAX_TESTS {
            return Err(format!("the range holds more than {MAX_TESTS} values"));
        }
        Ok(Self(values))
    }
}

/// The value of `-pg`.
pub fn pair(text: &str) -> Result<(usize, usize), &'static str> {
    let number = |text: &str| text.trim().parse::<u32>().ok().map(|count| count as usize);
    let pair = text.split_once(',').and_then(|(prompt, generated)| number(prompt).zip(number(generated)));
    pair.ok_or("use two counts, as in 512,128")
}

#[cfg(test)]
mod tests {
    use super::Range;

    #[test]
    fn ranges_add_and_multiply() {
        assert_eq!("7".parse(), Ok(Range(vec![7])));
        assert_eq!("1-3".parse(), Ok(Range(vec![1, 2, 3])));
        assert_eq!("0-10+4".parse(), Ok(Range(vec![0, 4, 8])));
        assert_eq!("16-100*2".parse(), Ok(Range(vec![16, 32, 64])));
        assert_eq!("4294967295".parse(), Ok(Range(vec![4294967295])));
    }

    #[test]
    fn ranges_that_never_end_are_refused() {
        for text in ["0-8*2", "1-8*1", "1-8+0", "8-1", "0-4000000000", "", "-1", "1-", "2*3", "1-2-3", "x"] {
            assert!(text.parse::<Range>().is_err(), "{text}");
        }
    }
}
