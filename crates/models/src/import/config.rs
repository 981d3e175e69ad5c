//! The JSON files of a folder, with errors that name the file and the key.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{Error, Result};

const MAX_BYTES: u64 = 1 << 20;

/// A JSON object. A key inside another is written `outer.inner`, and a null counts as absent.
pub struct Config {
    path: PathBuf,
    root: Value,
}

impl Config {
    pub fn read(path: PathBuf) -> Result<Self> {
        Ok(Self { root: read_json::<Map<String, Value>>(&path)?.into(), path })
    }

    /// A multimodal model's own settings, with those of its text model laid over them.
    pub fn of_text_model(mut self) -> Self {
        if let (Some(text), Some(root)) = (self.root["text_config"].as_object().cloned(), self.root.as_object_mut()) {
            root.extend(text);
        }
        self
    }

    /// Adds the keys of a JSON object that it lacks.
    pub fn assume(&mut self, json: &str) {
        let defaults: Map<String, Value> = serde_json::from_str(json).expect("a family's defaults are an object");
        for (key, value) in defaults {
            self.root.as_object_mut().expect("it was read as one").entry(key).or_insert(value);
        }
    }

    /// Lets the key `own` stand in for `usual`.
    pub fn alias(&mut self, usual: &str, own: &str) {
        if !self.contains(usual) && self.contains(own) {
            self.root[usual] = self.root[own].clone();
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.root.as_object().into_iter().flatten()
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| self.error(format_args!("it has no `{key}`")))
    }

    pub fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.value(key) else { return Ok(None) };
        Option::deserialize(value).map_err(|error| self.error(format_args!("`{key}`: {:.200}", error.to_string())))
    }

    /// For a key whose null means "none", and whose absence means the default.
    pub fn nullable_or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<Option<T>> {
        if self.value(key).is_some() { self.optional(key) } else { Ok(Some(default)) }
    }

    pub fn contains(&self, key: &str) -> bool {
        self.value(key).is_some_and(|value| !value.is_null())
    }

    /// The first of a setting's spellings that is in use, or else the first of all.
    pub fn spelling<'a>(&self, keys: &[&'a str]) -> &'a str {
        keys.iter().find(|key| self.contains(key)).unwrap_or(&keys[0])
    }

    /// Refuses a key that is there, unless its value prints as one of `neutral`.
    pub fn refuse(&self, key: &str, feature: &'static str, neutral: &[&str]) -> Result<()> {
        if self.contains(key) && !neutral.contains(&self.printed(key).as_str()) {
            return Err(self.unsupported(key, feature));
        }
        Ok(())
    }

    pub fn unsupported(&self, key: &str, feature: &'static str) -> Error {
        Error::Unsupported { feature, key: key.into(), found: self.printed(key) }
    }

    pub fn error(&self, problem: impl Display) -> Error {
        Error::Config { path: self.path.clone(), problem: problem.to_string() }
    }

    fn printed(&self, key: &str) -> String {
        self.value(key).map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into)).unwrap_or_default()
    }

    fn value(&self, key: &str) -> Option<&Value> {
        key.split('.').try_fold(&self.root, |value, part| value.get(part))
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse(path).map_err(|problem| Error::Config { path: path.to_owned(), problem: problem.to_string() })
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T, Box<dyn std::error::Error>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20).into());
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(json)
        .map_err(|error| format!("it is not JSON of the right shape: {:.200}", error.to_string()).into())
}
