//! A model with its tokenizer and template: text in, text out.

use std::path::Path;
use std::{panic, thread};

use vicugna_engine::Engine;

use crate::settings::model_sampling;
use crate::start::Plan;
use crate::text::{Chat, ChatTemplate, Encoding, Tokenizer};
use crate::{Info, Language, Message, Options, Reply, Result, Sampling, Service, Settings, Warning, models};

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
    language: Language,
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
    #[cfg(feature = "hub")]
    pub fn load(source: impl AsRef<std::ffi::OsStr>) -> Result<Self> {
        let path = crate::Source::guess(source)?.fetch(crate::hub::Options::from_env(), &mut |_| {})?;
        Self::open(path, &Options::default())
    }

    /// Loads a GGUF file or a safetensors folder.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let path = path.as_ref();
        let checkpoint = models::open(path)?;
        let mut plan = Plan::new(&checkpoint, options)?;
        let metadata = checkpoint.metadata;
        let sampling = model_sampling(&metadata, &mut plan.warnings);
        let template = options.chat_template.as_deref().map(ChatTemplate::new).transpose()?;
        let (language, engine) = thread::scope(|scope| {
            let language = scope.spawn(|| Language::new(path, metadata, template));
            let engine = plan.start(true);
            (language.join().unwrap_or_else(|payload| panic::resume_unwind(payload)), engine)
        });
        let (language, engine) = (language?, engine?);
        let Plan { info, mut warnings, .. } = plan;
        warnings.extend(language.warnings());
        Ok(Self { engine, language, sampling, info, warnings })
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
        let template = self.language.template()?;
        let chat = Chat { variables: settings.template_variables.clone(), ..Chat::new(messages.to_vec()) };
        self.generate(template.encode(self.tokenizer(), &chat)?, settings)
    }

    /// Continues a text as it is, with no template. Control tokens that are written in it are read as such.
    pub fn complete(&mut self, prompt: &str, settings: &Settings) -> Result<Reply<'_>> {
        self.generate(self.tokenizer().encode(prompt, Encoding::PROMPT), settings)
    }

    /// Moves the model to a thread of its own, where it answers [`Options::slots`] requests at a time.
    pub fn serve(self) -> Result<Service> {
        Service::start(self.engine, self.language, self.info)
    }

    /// Continues exactly these tokens.
    pub fn generate(&mut self, prompt: Vec<u32>, settings: &Settings) -> Result<Reply<'_>> {
        Reply::start(&mut self.engine, &self.language.tokenizer, prompt, settings)
    }
}
