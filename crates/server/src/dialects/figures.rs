//! Timings and probabilities, in llama-server's shapes.

use serde_json::{Value, json};
use vicugna_api::text::Tokenizer;
use vicugna_api::{Piece, Summary};

pub fn timings(summary: &Summary) -> Value {
    let mut timings = json!({ "cache_n": summary.cached_tokens });
    for (name, tokens, time, speed) in [
        ("prompt", summary.prompt_tokens - summary.cached_tokens, summary.prompt_time, summary.prompt_speed()),
        ("predicted", summary.tokens.len(), summary.reply_time, summary.reply_speed()),
    ] {
        timings[format!("{name}_n")] = tokens.into();
        timings[format!("{name}_ms")] = (time.as_secs_f64() * 1e3).into();
        timings[format!("{name}_per_token_ms")] = speed.map_or(0.0, |speed| 1e3 / speed).into();
        timings[format!("{name}_per_second")] = speed.unwrap_or(0.0).into();
    }
    if summary.drafted_tokens > 0 {
        (timings["draft_n"], timings["draft_n_accepted"]) =
            (summary.drafted_tokens.into(), summary.accepted_tokens.into());
    }
    if summary.dropped_tokens > 0 {
        timings["dropped_n"] = summary.dropped_tokens.into();
    }
    timings
}

/// An entry for each of `pieces` that has log-probabilities.
pub fn logprobs(tokenizer: &Tokenizer, pieces: &[Piece]) -> Vec<Value> {
    let entry = |id: u32, logprob: f32| {
        let bytes = tokenizer.piece(id);
        // A token may end inside a character.
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        json!({ "id": id, "token": text, "bytes": bytes, "logprob": logprob })
    };
    let entries =
        pieces.iter().filter_map(|piece| piece.token.zip(piece.logprobs.as_ref())).map(|(token, logprobs)| {
            let mut chosen = entry(token, logprobs.chosen);
            chosen["top_logprobs"] = logprobs.likeliest.iter().map(|&(id, logprob)| entry(id, logprob)).collect();
            chosen
        });
    entries.collect()
}
