//! Embeddings and reranking.

use axum::Json;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use vicugna_api::{Batch, Error, Listener, Pooling, Purpose, normalize};

use crate::body::{Body, off_thread};
use crate::call::Call;
use crate::error::Failure;
use crate::{Served, tokens};

type Results = vicugna_api::Result<Vec<Vec<f32>>>;

struct Waiter(Option<oneshot::Sender<Results>>);

impl Listener<Results> for Waiter {
    fn hear(&mut self, results: Results) -> bool {
        self.0.take().is_some_and(|sender| sender.send(results).is_ok())
    }

    fn has_left(&self) -> bool {
        self.0.as_ref().is_none_or(oneshot::Sender::is_closed)
    }
}

/// Reads a batch and what else is wanted from the request, computes it, and writes the results with their usage.
async fn compute<T: Send + 'static>(
    Call { model, caller, mut body }: Call,
    read: impl FnOnce(&Served, &mut Body) -> Result<(Batch, T), Failure> + Send + 'static,
    write: fn(&Served, T, Vec<Vec<f32>>, Value) -> Response,
) -> Result<Response, Failure> {
    let (sender, results) = oneshot::channel();
    let (model, wanted, tokens) = off_thread(move || {
        let (mut batch, wanted) = read(&model, &mut body)?;
        (batch.reuse.scope, batch.strengths) = (caller.0, crate::adapters::strengths(&mut body, &model)?);
        let tokens = batch.token_count();
        model.service.submit_batch(batch, Waiter(Some(sender)))?;
        Ok((model, wanted, tokens))
    })
    .await?;
    let results = results.await.map_err(|_| Error::Stopped)??;
    off_thread(move || Ok(write(&model, wanted, results, json!({ "prompt_tokens": tokens, "total_tokens": tokens }))))
        .await
}

/// How vectors are written.
struct Shaping {
    dimensions: usize,
    /// The order of the norm, or -1 for none.
    norm: i32,
    encoding: Encoding,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Float,
    Base64,
}

/// In a `Value`, each number would be widened and take twice the digits.
#[derive(Serialize)]
#[serde(untagged)]
enum Vector {
    Floats(Vec<f32>),
    Base64(String),
}

#[derive(Serialize)]
struct Entry<T> {
    object: &'static str,
    index: usize,
    embedding: T,
}

#[derive(Serialize)]
struct List<'a> {
    object: &'static str,
    model: &'a str,
    data: Vec<Entry<Vector>>,
    usage: Value,
}

impl Shaping {
    fn apply(&self, row: &[f32]) -> Vector {
        let mut row = row[..self.dimensions].to_vec();
        if self.norm > 0 {
            normalize(&mut row, self.norm);
        }
        match self.encoding {
            Encoding::Float => Vector::Floats(row),
            Encoding::Base64 => {
                Vector::Base64(BASE64_STANDARD.encode(Vec::from_iter(row.iter().flat_map(|x| x.to_le_bytes()))))
            }
        }
    }
}

fn read_texts(model: &Served, body: &mut Body) -> Result<(Batch, Shaping), Failure> {
    let info = model.service.info();
    let texts = body.take("content")?.map_or_else(|| body.require("input"), Ok)?;
    let batch = Batch::to_embed(info, tokens::prompts(model, texts)?)?;
    let usual_norm = if info.purpose == Purpose::Embed(Pooling::None) { -1 } else { 2 };
    let shaping = Shaping {
        dimensions: body.take("dimensions")?.unwrap_or(info.output_width),
        norm: body.take("embd_normalize")?.unwrap_or(usual_norm),
        encoding: body.take("encoding_format")?.unwrap_or(Encoding::Float),
    };
    if !(1..=info.output_width).contains(&shaping.dimensions) {
        return Err(Failure::invalid(format_args!("`dimensions` must be 1 to {}", info.output_width)));
    }
    if !matches!(shaping.norm, -1 | 1..=16) {
        return Err(Failure::invalid("`embd_normalize` must be the order of a norm, from 1 to 16, or -1 for none"));
    }
    Ok((batch, shaping))
}

fn entries<T>(results: &[Vec<f32>], write: impl Fn(&[f32]) -> T) -> Vec<Entry<T>> {
    (0..).zip(results).map(|(index, result)| Entry { object: "embedding", index, embedding: write(result) }).collect()
}

pub async fn embed(call: Call) -> Result<Response, Failure> {
    if call.model.service.info().purpose == Purpose::Embed(Pooling::None) {
        return Err(Failure::invalid(
            "without pooling a text has a vector for each token, which only /embeddings returns",
        ));
    }
    compute(call, read_texts, |model, shaping, results, usage| {
        Json(List { object: "list", model: &model.name, data: entries(&results, |row| shaping.apply(row)), usage })
            .into_response()
    })
    .await
}

pub async fn embed_native(call: Call) -> Result<Response, Failure> {
    compute(call, read_texts, |model, shaping, results, _| {
        let width = model.service.info().output_width;
        Json(entries(&results, |rows| Vec::from_iter(rows.chunks(width).map(|row| shaping.apply(row))))).into_response()
    })
    .await
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or an object with `text`")]
enum Document {
    Plain(String),
    Wrapped { text: String },
}

struct Ranking {
    documents: Vec<String>,
    /// The request has `texts`, as Text Embeddings Inference names them, and not Jina's `documents`.
    is_tei: bool,
    returns_documents: bool,
    top: usize,
}

pub async fn rank(call: Call) -> Result<Response, Failure> {
    compute(call, read_ranking, write_ranking).await
}

fn read_ranking(model: &Served, body: &mut Body) -> Result<(Batch, Ranking), Failure> {
    let (query, is_tei): (String, _) = (body.require("query")?, body.peek("texts").is_some());
    let documents = body.require::<Vec<Document>>(if is_tei { "texts" } else { "documents" })?.into_iter();
    let documents = Vec::from_iter(documents.map(|(Document::Plain(text) | Document::Wrapped { text })| text));
    let batch = Batch::to_rank(model.service.info(), model.service.language(), &query, &documents)?;
    let returns_documents = body.flag("return_text")? || body.flag("return_documents")?;
    Ok((batch, Ranking { documents, is_tei, returns_documents, top: body.take("top_n")?.unwrap_or(usize::MAX) }))
}

fn write_ranking(model: &Served, ranking: Ranking, scores: Vec<Vec<f32>>, usage: Value) -> Response {
    let mut order = Vec::from_iter(scores.concat().into_iter().enumerate());
    order.sort_by(|a, b| b.1.total_cmp(&a.1));
    let results = order.into_iter().take(ranking.top).map(|(index, score)| {
        let text = ranking.returns_documents.then(|| &ranking.documents[index]);
        let mut result = match ranking.is_tei {
            true => json!({ "index": index, "score": score, "text": text }),
            false => json!({ "index": index, "relevance_score": score, "document": text.map(|text| json!({ "text": text })) }),
        };
        result.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        result
    });
    let results = Value::from_iter(results);
    let whole = if ranking.is_tei {
        results
    } else {
        json!({ "object": "list", "model": model.name, "results": results, "usage": usage })
    };
    Json(whole).into_response()
}
