//! The native half of the Python module, whose front door is `python/vicugna/__init__.py`. No call holds the GIL while it
//! waits for the model.

use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use vicugna_api::{Finish, Message, Options, Service, Settings};

/// Between two looks for Ctrl-C.
const PATIENCE: Duration = Duration::from_millis(50);

pyo3::create_exception!(vicugna, Error, PyException, "A failure whose message is fit to show to a user.");

fn detached<T: Send>(py: Python, work: impl FnOnce() -> vicugna_api::Result<T> + Send) -> PyResult<T> {
    py.detach(|| work().map_err(|error| error.to_string())).map_err(Error::new_err)
}

#[pyclass(frozen)]
struct Model {
    service: Service,
    #[pyo3(get)]
    warnings: Vec<String>,
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, source: OsString, options: &str) -> PyResult<Self> {
        detached(py, || {
            let model = vicugna_api::Model::load_with(source, &Options::from_json(options)?)?;
            let warnings = model.warnings().iter().map(ToString::to_string).collect();
            Ok(Self { service: model.serve()?, warnings })
        })
    }

    fn devices(&self) -> Vec<String> {
        self.service.info().setup().devices.iter().map(|found| found.label()).collect()
    }

    fn chat(&self, py: Python, messages: &str, settings: &str) -> PyResult<Stream> {
        let messages: Vec<Message> = serde_json::from_str(messages)
            .map_err(|error| Error::new_err(format!("the messages must be a list of dicts: {error}")))?;
        self.stream(py, settings, |settings| self.service.chat(&messages, settings))
    }

    fn complete(&self, py: Python, prompt: &str, settings: &str) -> PyResult<Stream> {
        self.stream(py, settings, |settings| self.service.complete(prompt, settings))
    }

    fn embed(&self, py: Python, texts: Vec<String>) -> PyResult<Vec<Vec<f32>>> {
        detached(py, || self.service.embed(&texts))
    }

    fn rank(&self, py: Python, query: &str, documents: Vec<String>) -> PyResult<Vec<f32>> {
        detached(py, || self.service.rank(query, &documents))
    }

    fn close(&self) {
        self.service.stop();
    }
}

impl Model {
    fn stream(
        &self,
        py: Python,
        settings: &str,
        start: impl FnOnce(&Settings) -> vicugna_api::Result<vicugna_api::Stream> + Send,
    ) -> PyResult<Stream> {
        detached(py, || Ok(Stream(Mutex::new(Some(start(&self.service.settings().with_json(settings)?)?)))))
    }
}

/// `None` once it is closed.
#[pyclass(frozen)]
struct Stream(Mutex<Option<vicugna_api::Stream>>);

#[pymethods]
impl Stream {
    fn read(&self, py: Python) -> PyResult<Option<String>> {
        loop {
            let ready = detached(py, || match &mut *self.lock() {
                Some(stream) => stream.wait(PATIENCE).then(|| stream.next().transpose()).transpose(),
                None => Ok(Some(None)),
            })?;
            match ready {
                Some(piece) => return Ok(piece),
                None => py.check_signals()?,
            }
        }
    }

    /// The fields of Python's `Summary`.
    fn summary(&self, py: Python) -> Option<(&'static str, u32, [usize; 3], [f64; 2])> {
        let own = py.detach(|| self.lock().as_ref()?.summary().cloned())?;
        let finish = if matches!(own.finish, Finish::EndOfTurn | Finish::Stop(_)) { "stop" } else { "length" };
        let seconds = [own.prompt_time, own.reply_time].map(|time| time.as_secs_f64());
        Some((finish, own.seed, [own.prompt_tokens, own.cached_tokens, own.tokens.len()], seconds))
    }

    fn close(&self, py: Python) {
        py.detach(|| drop(self.lock().take()));
    }
}

impl Stream {
    fn lock(&self) -> MutexGuard<'_, Option<vicugna_api::Stream>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pyfunction]
fn main(py: Python, words: Vec<OsString>) -> u8 {
    py.detach(|| vicugna_command::main(&words))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Error, Model, Stream, main};
}
