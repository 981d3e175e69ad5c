//! The input is a grammar, which is then followed for a few tokens.

use vicugna_text::{Grammar, Guide, Outline};

use crate::TOKENIZER;

pub fn follow(bytes: &[u8]) {
    let grammar = Grammar::Gbnf(String::from_utf8_lossy(bytes).into());
    let Ok(Some(mut guide)) = Guide::new(&TOKENIZER, &Outline { grammar: Some(&grammar), ..Outline::default() }) else {
        return;
    };
    for _ in 0..3 {
        let mut logits = vec![0.0; TOKENIZER.len()];
        let next =
            guide.forbid(&TOKENIZER, &mut logits).ok().and_then(|()| logits.iter().rposition(|&logit| logit == 0.0));
        if next.is_none_or(|token| guide.push(&TOKENIZER, token as u32).is_err()) {
            return;
        }
    }
}
