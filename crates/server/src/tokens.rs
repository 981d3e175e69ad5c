//! Prompts given as text or ids, and the routes between the two.

use std::collections::BTreeMap;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use vicugna_api::text::Encoding;
use vicugna_api::{Error, Prompt, Settings, engine};

use crate::Served;
use crate::body::off_thread;
use crate::call::Call;
use crate::error::Failure;
use crate::generation::check_choices;

/// An array is one prompt if it has an id in it, and otherwise a list of prompts.
pub fn prompts(model: &Served, given: Value) -> Result<Vec<Vec<u32>>, Failure> {
    let prompts = match given {
        Value::Array(items) if !items.iter().any(Value::is_number) => items,
        one => vec![one],
    };
    let prompts =
        prompts.iter().map(|prompt| encode(model, prompt, Encoding::PROMPT)).collect::<Result<Vec<_>, _>>()?;
    if prompts.iter().any(Vec::is_empty) { Err(Error::from(engine::Error::EmptyPrompt).into()) } else { Ok(prompts) }
}

/// As [`prompts`], ready to be continued.
pub fn raw_prompts(model: &Served, given: Value, settings: &Settings) -> Result<Vec<Prompt>, Failure> {
    // The grammar is compiled once.
    let blank = model.service.language().raw_prompt(Vec::new(), settings)?;
    let with_tokens = |tokens| {
        let mut prompt = blank.clone();
        prompt.tokens = tokens;
        prompt
    };
    let prompts = prompts(model, given)?;
    check_choices(prompts.len())?;
    Ok(prompts.into_iter().map(with_tokens).collect())
}

/// Reads a text, or an array of ids and texts. Only a text at the start can get BOS.
fn encode(model: &Served, given: &Value, encoding: Encoding) -> Result<Vec<u32>, Failure> {
    let mut ids = Vec::new();
    for (index, part) in given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice).iter().enumerate() {
        let encoding = Encoding { add_special: encoding.add_special && index == 0, ..encoding };
        match (part.as_str(), part.as_u64()) {
            (Some(text), _) => ids.extend(model.service.language().tokenizer.encode(text, encoding)),
            (_, Some(id)) => ids.push(known(model, id)?),
            _ => return Err(Failure::invalid("a prompt must be a string, or an array of token ids and strings")),
        }
    }
    Ok(ids)
}

fn known(model: &Served, id: u64) -> Result<u32, Failure> {
    let size = model.service.info().vocabulary;
    let unknown = || Failure::invalid(format_args!("token {id} is outside the model's vocabulary of {size}"));
    u32::try_from(id).ok().filter(|&id| (id as usize) < size).ok_or_else(unknown)
}

pub async fn tokenize(Call { model, mut body, .. }: Call) -> Result<Response, Failure> {
    off_thread(move || {
        let encoding = Encoding {
            add_special: body.flag("add_special")?,
            parse_special: body.take("parse_special")? != Some(false),
        };
        let ids = body.take("content")?.map_or(Ok(Vec::new()), |content| encode(&model, &content, encoding))?;
        let with_piece = |id: u32| {
            let bytes = model.service.language().tokenizer.piece(id);
            json!({ "id": id, "piece": str::from_utf8(bytes).map_or_else(|_| Value::from(bytes), Value::from) })
        };
        // As JSON values, plain ids would take many times the memory.
        Ok(match body.flag("with_pieces")? {
            true => {
                Json(Value::from_iter([("tokens", Value::from_iter(ids.into_iter().map(with_piece)))])).into_response()
            }
            false => Json(BTreeMap::from([("tokens", ids)])).into_response(),
        })
    })
    .await
}

pub async fn detokenize(Call { model, mut body, .. }: Call) -> Result<Json<Value>, Failure> {
    off_thread(move || {
        let ids = body.take::<Vec<u64>>("tokens")?.into_iter().flatten().map(|id| known(&model, id));
        Ok(Json(json!({ "content": model.service.language().tokenizer.spell(&ids.collect::<Result<Vec<_>, _>>()?) })))
    })
    .await
}
