//! Texts to embed or rank, and how a model's rows for each become one result.

use crate::engine::{self, Engine, Event, JobId, Reuse, Scored};
use crate::text::{Encoding, Pair, RankingPrompt};
use crate::{Info, InvalidSetting, Language, Pooling, Purpose, Result};

/// As in OpenAI's API.
const MOST_TEXTS: usize = 2048;
/// Bounds the results of a batch without pooling.
const MOST_NUMBERS: usize = 1 << 25;

/// Texts that are computed together. Each gives the same bits as it would alone.
pub struct Batch {
    texts: Vec<Pair>,
    pooling: Pooling,
    /// The columns for "yes" and "no", of which the result is the share of the first.
    verdicts: Option<[u32; 2]>,
    pub reuse: Reuse,
    /// See [`Settings::strengths`](crate::Settings::strengths).
    pub strengths: Vec<f32>,
}

/// A vector of length 1 for each text.
pub(crate) fn embed(
    info: &Info,
    language: &Language,
    texts: &[impl AsRef<str>],
    compute: impl FnOnce(Batch) -> Result<Vec<Vec<f32>>>,
) -> Result<Vec<Vec<f32>>> {
    let tokens = texts.iter().map(|text| language.tokenizer.encode(text.as_ref(), Encoding::PROMPT));
    let mut vectors = compute(Batch::to_embed(info, tokens.collect())?)?;
    vectors.iter_mut().flat_map(|rows| rows.chunks_mut(info.output_width)).for_each(|row| normalize(row, 2));
    Ok(vectors)
}

impl Batch {
    /// Each text's result is its vector, or without pooling, its tokens' one after another. None is normalised.
    pub fn to_embed(info: &Info, texts: Vec<Vec<u32>>) -> Result<Self> {
        info.expect(Purpose::Embed(Pooling::None))?;
        let pooling = if let Purpose::Embed(pooling) = info.purpose { pooling } else { Pooling::None };
        let texts = texts.into_iter().map(|tokens| Pair { tokens, second_text: None }).collect();
        Self { texts, pooling, verdicts: None, reuse: Reuse::default(), strengths: Vec::new() }.checked(info)
    }

    /// Each document's result is one number: an encoder's logit, or the probability of a decoder's "yes".
    pub fn to_rank(info: &Info, language: &Language, query: &str, documents: &[impl AsRef<str>]) -> Result<Self> {
        info.expect(Purpose::Rank)?;
        check_count(documents.len())?;
        let (tokenizer, mut texts) = (&language.tokenizer, Vec::new());
        for document in documents.iter().map(AsRef::as_ref) {
            let pair = texts.push_mut(match &language.ranking {
                Some(prompt) => prompt.encode(tokenizer, language.template()?, query, document)?,
                None => Pair::for_encoder(tokenizer, query, document),
            });
            // At once, or a long query would be copied for every document.
            Engine::check_length(pair.tokens.len(), info.context)?;
        }
        let (pooling, verdicts) = match info.output_width {
            1 => (Pooling::First, None),
            2 => (Pooling::Last, Some([0, 1])),
            _ => (Pooling::Last, Some(RankingPrompt::verdicts(tokenizer)?)),
        };
        Self { texts, pooling, verdicts, reuse: Reuse::default(), strengths: Vec::new() }.checked(info)
    }

    pub fn token_count(&self) -> usize {
        self.texts.iter().map(|text| text.tokens.len()).sum()
    }

    fn checked(self, info: &Info) -> Result<Self> {
        check_count(self.texts.len())?;
        self.texts.iter().try_for_each(|text| Engine::check_length(text.tokens.len(), info.context))?;
        let numbers = self.token_count() * info.output_width;
        if self.pooling == Pooling::None && numbers > MOST_NUMBERS {
            return Err(engine::Error::from(InvalidSetting::new(
                "the numbers in unpooled vectors",
                "at most 33554432",
                numbers,
            ))
            .into());
        }
        Ok(self)
    }

    /// Queues all of the texts, or none.
    pub(crate) fn start(self, engine: &mut Engine) -> Result<Harvest> {
        let Self { texts, pooling, verdicts, reuse, strengths } = self;
        let (results, running) = (vec![(Vec::new(), 0); texts.len()], texts.len());
        let mut harvest = Harvest { jobs: Vec::new(), pooling, verdicts, results, running, failure: None };
        for Pair { tokens, second_text } in texts {
            let from = if pooling == Pooling::Last { tokens.len().saturating_sub(1) } else { 0 };
            let job = engine
                .score(Scored { tokens, from, second_text, reuse, strengths: strengths.clone() })
                .inspect_err(|_| harvest.cancel(engine))?;
            harvest.jobs.push(job);
        }
        Ok(harvest)
    }
}

fn check_count(count: usize) -> engine::Result<()> {
    match count {
        1..=MOST_TEXTS => Ok(()),
        _ => Err(InvalidSetting::new("the number of texts", "1 to 2048", count).into()),
    }
}

/// A batch under way.
pub struct Harvest {
    /// In rising order.
    pub jobs: Vec<JobId>,
    pooling: Pooling,
    verdicts: Option<[u32; 2]>,
    /// With the number of rows that went into each.
    results: Vec<(Vec<f32>, usize)>,
    running: usize,
    failure: Option<engine::Error>,
}

impl Harvest {
    pub fn take(&mut self, id: JobId, event: Event) {
        let (result, rows) = &mut self.results[self.jobs.binary_search(&id).expect("one of its jobs")];
        match event {
            Event::Row { values, .. } => {
                match (self.verdicts, self.pooling) {
                    (Some([yes, no]), _) => {
                        result.push(1.0 / (1.0 + (values[no as usize] - values[yes as usize]).exp()))
                    }
                    (None, Pooling::Mean) if *rows > 0 => result.iter_mut().zip(values).for_each(|(sum, x)| *sum += x),
                    (None, Pooling::First) if *rows > 0 => {}
                    (None, _) => result.extend_from_slice(values),
                }
                *rows += 1;
            }
            Event::Done(Err(error)) => self.failure = Some(error),
            Event::Done(Ok(_)) => {
                result.iter_mut().filter(|_| self.pooling == Pooling::Mean).for_each(|sum| *sum /= *rows as f32);
                self.running -= 1;
            }
            _ => {}
        }
    }

    pub fn is_over(&self) -> bool {
        self.running == 0 || self.failure.is_some()
    }

    pub fn cancel(&self, engine: &mut Engine) {
        self.jobs.iter().for_each(|&job| engine.cancel(job));
    }

    pub fn finish(self) -> Result<Vec<Vec<f32>>> {
        self.failure
            .map_or_else(|| Ok(self.results.into_iter().map(|(result, _)| result).collect()), |error| Err(error.into()))
    }
}

/// Scales a vector to length 1 in the norm of this `order`: 2 for cosines.
pub fn normalize(vector: &mut [f32], order: i32) {
    let length = vector.iter().map(|&x| f64::from(x).abs().powi(order)).sum::<f64>().powf(f64::from(order).recip());
    vector.iter_mut().filter(|_| length > 0.0).for_each(|x| *x = (f64::from(*x) / length) as f32);
}
