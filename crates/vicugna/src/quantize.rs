//! `vicugna quantize`: writes a model as a GGUF file with smaller weights.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use vicugna_api::Progress;
use vicugna_api::models::quantize::{self, Options, Recipe};

use crate::flags::model::HubFlags;
use crate::flags::{Count, usage};
use crate::progress::Bar;
use crate::terminal::{note, size};

const FORM: &str = "MODEL [OUTPUT] TYPE [THREADS]";

/// Write a model as a GGUF file with smaller weights
#[derive(Args)]
#[command(override_usage = format!("vicugna quantize [OPTIONS] {FORM}"))]
pub struct Quantize {
    /// A GGUF file, a safetensors folder, or owner/repo[@revision][:quant] on the Hugging Face hub
    model: OsString,
    #[arg(value_name = "[OUTPUT] TYPE [THREADS]", required = true)]
    #[arg(help = format!(
        "TYPE is one of {}. OUTPUT is by default ggml-model-TYPE.gguf, beside a MODEL that is a file, or else in the \
         current folder",
        Recipe::ALL.map(|recipe| recipe.to_string()).join(", ")
    ))]
    rest: Vec<OsString>,
    /// Convert weights that are quantised already, whose errors then add up
    #[arg(long)]
    allow_requantize: bool,
    /// The same as THREADS [default: the cores that this process may use]
    #[arg(short, long, value_name = "N")]
    threads: Option<Count>,
    #[command(flatten)]
    hub: HubFlags,
}

impl Quantize {
    pub fn execute(self) -> Result<()> {
        let recipe = |word: &OsStr| word.to_string_lossy().parse::<Recipe>().map_err(usage);
        let count = |word: &OsStr| word.to_str()?.parse::<Count>().ok();
        let (output, recipe, threads) = match &self.rest[..] {
            [name] => (None, recipe(name)?, None),
            [name, threads] if let (Ok(recipe), Some(threads)) = (recipe(name), count(threads)) => {
                (None, recipe, Some(threads))
            }
            [output, name] => (Some(output), recipe(name)?, None),
            [output, name, threads] if let Some(threads) = count(threads) => {
                (Some(output), recipe(name)?, Some(threads))
            }
            _ => return Err(usage(format_args!("the arguments are {FORM}"))),
        };
        let output = output.map_or_else(|| self.default_output(recipe), PathBuf::from);
        let threads = threads.or(self.threads).and_then(Count::positive);

        let model = vicugna_api::open(self.hub.fetch(&self.model, None)?)?;
        let mut bar = Bar::default();
        let show = move |quantize::Progress { done, total }| bar.show(Progress::Quantizing { done, total });
        quantize::quantize(
            &model,
            recipe,
            &output,
            Options { threads, allow_requantize: self.allow_requantize },
            show,
        )?;

        let bytes = vicugna_api::open(&output)?.byte_len();
        let bits = 8.0 * bytes as f64 / model.parameter_count().max(1) as f64;
        let (before, after) = (size(model.byte_len()), size(bytes));
        note(format_args!("wrote {}: {after} from {before}, {bits:.2} bits a weight", output.display()));
        Ok(())
    }

    fn default_output(&self, recipe: Recipe) -> PathBuf {
        let (model, name) = (Path::new(&self.model), format!("ggml-model-{recipe}.gguf"));
        if model.is_file() { model.with_file_name(name) } else { name.into() }
    }
}
