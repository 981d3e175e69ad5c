use crate::{KINDS, seeded, tokenizer};
use proptest::prelude::*;
use vicugna_text::{Detokenizer, Encoding, Outline, Part, ReplyParser, StopFilter, Thinking};

#[test]
fn a_stream_cut_inside_a_character_ends_before_it() {
    let tokenizer = tokenizer("sentencepiece");
    let ids = tokenizer.encode("Hello world 🦀", Encoding::PLAIN);
    assert_eq!(tokenizer.decode(&ids[..ids.len() - 1]), "Hello world ");
}

fn split(prompt_end: &str, pieces: impl Iterator<Item = impl AsRef<str>>) -> (String, String) {
    let mut parser = ReplyParser::new(&Outline {
        thinking: Thinking::after(prompt_end, Default::default(), true),
        ..Outline::default()
    });
    let mut parts: Vec<_> = pieces.flat_map(|piece| parser.push(piece.as_ref())).collect();
    parts.extend(parser.finish());
    parts
        .iter()
        .map(|part| if matches!(part, Part::Reasoning(_)) { (part.text(), "") } else { ("", part.text()) })
        .collect()
}

#[test]
fn reasoning_is_split_off_the_same_whole_or_by_characters() {
    for (prompt_end, reply, reasoning, content) in [
        ("", "\n<think>\nа < b\n\nc\n</think>\n\nYes </think> ", "а < b\n\nc", "Yes </think> "),
        ("<think>\n", " Hm </think>Yes", "Hm", "Yes"),
        ("<think>\n\n</think>\n\n", " Yes", "", " Yes"),
        ("", "<think>cut short </thi", "cut short </thi", ""),
        ("", "Write <think>", "", "Write <think>"),
        ("", " <thin", "", " <thin"),
    ] {
        let expected = (reasoning.to_owned(), content.to_owned());
        assert_eq!(split(prompt_end, [reply].into_iter()), expected);
        assert_eq!(split(prompt_end, reply.chars().map(String::from)), expected);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn tokens_streamed_one_by_one_give_the_text(kind in prop::sample::select(&KINDS), text in "H[ a-z0-9\n🦀щ漢<>|]{0,30}") {
        let (tokenizer, mut detokenizer) = (tokenizer(kind), Detokenizer::default().starting_text());
        let ids = tokenizer.encode(&text, Encoding::PLAIN);
        prop_assert_eq!(String::from_iter(ids.into_iter().map(|id| detokenizer.push(&tokenizer, id))), text);
    }

    #[test]
    fn a_stop_string_cuts_a_stream_as_it_would_the_whole_text(
        pieces in prop::collection::vec("[aщ]{0,4}", 0..8),
        stops in prop::collection::vec("[aщ]{2,5}", 1..3),
    ) {
        let mut filter = StopFilter::new(&stops);
        let streamed = String::from_iter(pieces.iter().map(|piece| filter.push(piece))) + &filter.finish();
        let text = pieces.concat();
        let first = stops.iter().filter_map(|stop| text.find(stop).map(|at| (at + stop.len(), at))).min();
        prop_assert_eq!(streamed, &text[..first.map_or(text.len(), |(_, at)| at)]);
    }
}
