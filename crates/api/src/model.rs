//! A model with its tokenizer and template: text in, text out.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::{panic, thread};

use vicugna_engine::Engine;

use crate::formats::Checkpoint;
use crate::settings::model_sampling;
use crate::start::Plan;
use crate::text::{Chat, ChatTemplate, Encoding, Tokenizer};
use crate::{
    Batch, Info, Language, Message, Options, Prompt, Purpose, Reply, Result, Sampling, Service, Settings, Warning,
    models, vectors,
};

/// A loaded model. It keeps no conversation, only a cache: give it the whole history, and it computes what is new.
///
/// ```
/// use vicugna_api::{Message, Model, Options};
///
/// let mut model = Model::open("../models/tests/fixtures/chat.gguf", &Options::default())?;
/// let mut settings = model.settings();
/// settings.sampling.temperature = 0.0;
///
/// let mut messages = vec![Message::user("Why is the sky blue?")];
/// let first = model.chat(&messages, &settings)?.finish()?;
/// messages.extend([Message::assistant(first.text), Message::user("Thank you.")]);
/// let second = model.chat(&messages, &settings)?.finish()?;
/// assert!(second.cached_tokens > first.prompt_tokens);
/// # Ok::<(), vicugna_api::Error>(())
/// ```
pub struct Model {
    engine: Engine,
    language: Arc<Language>,
    sampling: Sampling,
    info: Info,
    warnings: Vec<Warning>,
}

impl Model {
    /// Loads a file, a folder or `owner/repo[:quant]` with default options. A download reports no progress: for that,
    /// use [`Source`](crate::Source).
    ///
    /// ```no_run
    /// let model = vicugna_api::Model::load("HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0")?;
    /// # Ok::<(), vicugna_api::Error>(())
    /// ```
    pub fn load(source: impl AsRef<OsStr>) -> Result<Self> {
        Self::load_with(source, &Options::default())
    }

    /// Without the `hub` feature, `source` is always a path.
    pub fn load_with(source: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        #[cfg(feature = "hub")]
        let source = crate::Source::guess(source)?.fetch(crate::hub::Options::from_env(), &mut |_| {})?;
        Self::open(Path::new(&source), options)
    }

    /// Loads a GGUF file or a safetensors folder.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let path = path.as_ref();
        let (mut checkpoint, mut plan) = plan(path, options)?;
        let metadata = std::mem::take(&mut checkpoint.metadata);
        let sampling = model_sampling(&metadata, &mut plan.warnings);
        let template = options.chat_template.as_deref().map(ChatTemplate::new).transpose()?;
        let (language, started) = thread::scope(|scope| {
            let is_encoder = plan.is_encoder();
            let language = scope.spawn(move || Language::new(path, metadata, template, &options.overrides, is_encoder));
            let started = plan.start(true, options, &checkpoint);
            (language.join().unwrap_or_else(|payload| panic::resume_unwind(payload)), started)
        });
        let (language, (engine, info, mut warnings)) = (Arc::new(language?), started?);
        warnings.extend(language.warnings(info.purpose == Purpose::Generate));
        Ok(Self { engine, language, sampling, info, warnings })
    }

    /// What [`Model::open`] would choose, found without reading any weights.
    pub fn measure(path: impl AsRef<Path>, options: &Options) -> Result<Info> {
        Ok(plan(path.as_ref(), options)?.1.info)
    }

    pub fn info(&self) -> &Info {
        &self.info
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub fn tokenizer(&self) -> &Tokenizer {
        &self.language.tokenizer
    }

    /// Whether the model or the options gave a template. Without one, [`Model::chat`] writes ChatML.
    pub fn has_chat_template(&self) -> bool {
        self.language.has_template
    }

    /// llama.cpp's defaults, with those that the model's file gives in their place.
    pub fn settings(&self) -> Settings {
        Settings { sampling: self.sampling.clone(), ..Settings::default() }
    }

    /// Starts the assistant's next message. Control tokens that are written in a message stay text.
    pub fn chat(&mut self, messages: &[Message], settings: &Settings) -> Result<Reply<'_>> {
        self.start(self.language.chat_prompt(Chat::new(messages.to_vec()), settings, self.info.context)?, settings)
    }

    /// Continues a text as it is, with no template. Control tokens that are written in it are read as such.
    pub fn complete(&mut self, prompt: &str, settings: &Settings) -> Result<Reply<'_>> {
        self.generate(self.tokenizer().encode(prompt, Encoding::PROMPT), settings)
    }

    /// Moves the model to a thread of its own, where it answers [`Options::slots`] requests at a time.
    pub fn serve(self) -> Result<Service> {
        let settings = self.settings();
        Service::start(self.engine, self.language, self.info, settings)
    }

    /// Continues exactly these tokens.
    pub fn generate(&mut self, prompt: Vec<u32>, settings: &Settings) -> Result<Reply<'_>> {
        self.start(self.language.raw_prompt(prompt, settings)?, settings)
    }

    /// A vector of length 1 for each text, from a model that embeds.
    ///
    /// ```
    /// let mut model = vicugna_api::Model::open("../models/tests/fixtures/embedder.gguf", &Default::default())?;
    /// let [sky, crab] = &model.embed(&["A blue sky", "A red crab"])?[..] else { unreachable!() };
    /// let cosine: f32 = sky.iter().zip(crab).map(|(a, b)| a * b).sum();
    /// # assert!(cosine < 1.0);
    /// # Ok::<(), vicugna_api::Error>(())
    /// ```
    pub fn embed(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<f32>>> {
        let engine = &mut self.engine;
        vectors::embed(&self.info, &self.language, texts, |batch| compute(engine, batch))
    }

    /// How well each document answers the query, from a model that ranks.
    pub fn rank(&mut self, query: &str, documents: &[impl AsRef<str>]) -> Result<Vec<f32>> {
        Ok(compute(&mut self.engine, Batch::to_rank(&self.info, &self.language, query, documents)?)?.concat())
    }

    fn start(&mut self, prompt: Prompt, settings: &Settings) -> Result<Reply<'_>> {
        self.info.expect(Purpose::Generate)?;
        Reply::start(&mut self.engine, &self.language, prompt, settings)
    }
}

fn compute(engine: &mut Engine, batch: Batch) -> Result<Vec<Vec<f32>>> {
    let mut harvest = batch.start(engine)?;
    while !harvest.is_over() && engine.step(|id, event| harvest.take(id, event)) {}
    harvest.cancel(engine);
    harvest.finish()
}

fn plan(path: &Path, options: &Options) -> Result<(Checkpoint, Plan)> {
    // A folder's tokenizer is read beside the weights, unless a draft model's must be compared with it.
    let mut checkpoint = if options.draft_model.is_some() { crate::open(path)? } else { models::open(path)? };
    options.overrides.apply(&mut checkpoint.metadata)?;
    let plan = Plan::new(&checkpoint, options)?;
    Ok((checkpoint, plan))
}
