//! The one kind of request behind every dialect, and its reply as a whole or as events.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::mpsc::{self, Receiver, Sender};
use vicugna_api::{Error, Listener, Piece, Prompt, Settings, Summary, Update};

use crate::Served;
use crate::body::{Body, off_thread};
use crate::error::Failure;

/// The most replies to one request: its prompts times `n`.
const MOST_CHOICES: usize = 128;
/// A client that leaves this many tokens unread, beyond what its connection holds, is dropped.
const MOST_UNREAD: usize = 4096;
/// Past OpenAI's 20 for each token, the most log-probabilities that a request may come to.
const MOST_LOGPROBS: usize = 1 << 20;
const PING: Duration = Duration::from_secs(30);

/// How a family of routes writes replies. A request's choices are numbered from 0.
pub trait Dialect: Send + 'static {
    /// What ends a stream, after the last JSON.
    const END: Option<&str>;

    /// Whether each event is named after its `type`.
    const NAMES_EVENTS: bool = false;

    fn whole(&mut self, choices: Vec<(Vec<Piece>, Summary)>) -> Value;

    /// The events that start a stream.
    fn beginning(&mut self) -> Vec<Value> {
        Vec::new()
    }

    fn piece(&mut self, choice: usize, piece: Piece) -> Vec<Value>;

    /// The events that end a choice. For the last, `all` has every choice's summary.
    fn ending(&mut self, choice: usize, summary: &Summary, all: Option<&[Summary]>) -> Vec<Value>;

    /// The event that ends a stream which has failed.
    fn failure(&mut self, failure: Failure) -> Value {
        failure.to_json()
    }
}

/// The replies to one request. Dropping it cancels them.
pub struct Generation {
    updates: Receiver<(usize, Update)>,
    pub choices: usize,
    is_streamed: bool,
}

struct Choice(usize, Sender<(usize, Update)>);

impl Listener for Choice {
    fn hear(&mut self, update: Update) -> bool {
        self.1.try_send((self.0, update)).is_ok()
    }

    fn has_left(&self) -> bool {
        self.1.is_closed()
    }
}

impl Generation {
    /// Queues `each` replies to each prompt, with seeds that count up.
    pub fn start(
        model: &Served,
        body: &mut Body,
        prompts: &[Prompt],
        each: usize,
        mut settings: Settings,
    ) -> Result<Self, Failure> {
        let (choices, is_streamed) = (each.saturating_mul(prompts.len()), body.flag("stream")?);
        check_choices(choices)?;
        let info = model.service.info();
        let tokens = choices * settings.max_tokens.map_or(info.context, |most| most.min(info.context));
        if settings
            .logprobs
            .is_some_and(|count| count > 20 && count.min(info.vocabulary).saturating_mul(tokens) > MOST_LOGPROBS)
        {
            let advice = "ask for fewer, or lower `max_tokens`";
            return Err(Failure::invalid(format_args!(
                "the reply could have over {MOST_LOGPROBS} probabilities; {advice}"
            )));
        }

        let ((sender, updates), seed) = (mpsc::channel(MOST_UNREAD), settings.sampling.seed);
        for choice in 0..choices {
            settings.sampling.seed = seed.map(|seed| seed.wrapping_add((choice % each) as u32));
            model.service.submit(prompts[choice / each].clone(), &settings, Choice(choice, sender.clone()))?;
        }
        Ok(Self { updates, choices, is_streamed })
    }

    async fn next(&mut self) -> Result<(usize, Progress), Failure> {
        let (choice, update) = self.updates.recv().await.ok_or(Error::Stopped)?;
        Ok((
            choice,
            match update {
                Update::Accepted => Progress::Accepted,
                Update::Piece(piece) => Progress::Piece(piece),
                Update::End(summary) => Progress::End(summary.inspect(log)?),
            },
        ))
    }

    async fn gather(mut self, mut dialect: impl Dialect) -> Result<Response, Failure> {
        let (mut choices, mut running) = (vec![(Vec::new(), Summary::default()); self.choices], self.choices);
        while running > 0 {
            match self.next().await? {
                (_, Progress::Accepted) => {}
                (choice, Progress::Piece(piece)) => choices[choice].0.push(piece),
                (choice, Progress::End(summary)) => (choices[choice].1, running) = (summary, running - 1),
            }
        }
        off_thread(move || Ok(Json(dialect.whole(choices)).into_response())).await
    }

    async fn stream<D: Dialect>(mut self, mut dialect: D) -> Result<Response, Failure> {
        // A refusal is a plain HTTP error. Only later ones are events.
        self.next().await?;
        let beginning = stream::iter(dialect.beginning());
        let batches = stream::unfold(Some((self, dialect, Vec::new())), async |state| {
            let (mut generation, mut dialect, mut ended) = state?;
            let events = match generation.next().await {
                Ok((_, Progress::Accepted)) => Vec::new(),
                Ok((choice, Progress::Piece(piece))) => dialect.piece(choice, piece),
                Ok((choice, Progress::End(summary))) => {
                    ended.push((choice, summary.clone()));
                    ended.sort_by_key(|(choice, _)| *choice);
                    let all = (ended.len() == generation.choices)
                        .then(|| Vec::from_iter(ended.iter().map(|(_, it)| it.clone())));
                    dialect.ending(choice, &summary, all.as_deref())
                }
                Err(failure) => return Some((vec![dialect.failure(failure)], None)),
            };
            Some((events, (ended.len() < generation.choices).then_some((generation, dialect, ended))))
        });
        let events = beginning.chain(batches.flat_map(stream::iter)).map(|json| {
            let name = json["type"].as_str().filter(|_| D::NAMES_EVENTS);
            name.into_iter().fold(Event::default(), Event::event).data(json.to_string())
        });
        let events = events.chain(stream::iter(D::END.map(|end| Event::default().data(end))));
        let events = Sse::new(events.map(Ok::<_, Infallible>));
        // The header keeps nginx from holding events back.
        Ok(([("x-accel-buffering", "no")], events.keep_alive(KeepAlive::new().interval(PING))).into_response())
    }
}

enum Progress {
    Accepted,
    Piece(Piece),
    End(Summary),
}

pub fn check_choices(count: usize) -> Result<(), Failure> {
    match count {
        1..=MOST_CHOICES => Ok(()),
        _ => Err(Failure::invalid(format_args!("the prompts times `n` must be 1 to {MOST_CHOICES}, not {count}"))),
    }
}

/// How many replies a request wants to each prompt.
pub fn copies(body: &mut Body) -> Result<usize, Failure> {
    Ok(body.take("n")?.or(body.take("n_cmpl")?).unwrap_or(1))
}

/// Reads a request with `start`, and answers it in the dialect that comes of it. That must hold on to the model.
pub async fn respond<D: Dialect>(
    start: impl FnOnce() -> Result<(Generation, D), Failure> + Send + 'static,
) -> Result<Response, Failure> {
    let (generation, dialect) = off_thread(start).await?;
    if generation.is_streamed { generation.stream(dialect).await } else { generation.gather(dialect).await }
}

fn log(summary: &Summary) {
    tracing::info!(
        prompt_tokens = summary.prompt_tokens,
        cached_tokens = summary.cached_tokens,
        reply_tokens = summary.tokens.len(),
        dropped_tokens = Some(summary.dropped_tokens).filter(|&count| count > 0),
        prompt_ms = summary.prompt_time.as_millis(),
        reply_ms = summary.reply_time.as_millis(),
        "reply"
    );
}
