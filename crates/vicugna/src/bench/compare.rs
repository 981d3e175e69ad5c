//! `vicugna bench compare`: the ratios between two reports, with their spread.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::plan::Test;
use super::report::text;
use crate::input;
use crate::terminal::{self, note, print};

/// The settings that a report may sweep, each with its heading.
const SETTINGS: [(&str, &str); 12] = [
    ("n_threads", "threads"),
    ("n_batch", "batch"),
    ("n_ubatch", "ubatch"),
    ("type_k", "type_k"),
    ("type_v", "type_v"),
    ("repack", "repack"),
    ("flash_attn", "fa"),
    ("n_gpu_layers", "ngl"),
    ("n_cpu_moe", "ncmoe"),
    ("split_mode", "sm"),
    ("devices", "devices"),
    ("load_mode", "load"),
];
const MOST_ROWS: usize = 100_000;

struct Row {
    fields: Value,
    test: String,
    mean: f64,
    deviation: f64,
}

impl Row {
    fn new(fields: Value) -> Result<Self> {
        let count = |name: &str| {
            fields[name].as_u64().map(|count| count as usize).with_context(|| format!("a result has no `{name}`"))
        };
        let test =
            Test { prompt: count("n_prompt")?, generated: count("n_gen")?, depth: count("n_depth").unwrap_or(0) };
        let mean =
            fields["avg_ts"].as_f64().filter(|&mean| mean > 0.0).context("a result has no `avg_ts` above zero")?;
        Ok(Self { test: test.to_string(), mean, deviation: fields["stddev_ts"].as_f64().unwrap_or(0.0), fields })
    }

    fn get(&self, name: &str) -> String {
        Some(&self.fields[name]).filter(|value| !value.is_null()).map(text).unwrap_or_default()
    }

    /// llama-bench records no hash, so there a model is known by its sizes.
    fn model(&self, by_hash: bool) -> String {
        if by_hash { self.get("model_sha256") } else { self.get("model_size") + " " + &self.get("model_n_params") }
    }

    fn speed(&self) -> String {
        format!("{:.2} ± {:.2}", self.mean, self.deviation)
    }
}

pub fn run(paths: [&Path; 2]) -> Result<()> {
    let [a, b] = paths.map(|path| read(path).with_context(|| format!("cannot use {} as a report", path.display())));
    let sides = [a?, b?];
    let by_hash = sides.iter().flatten().all(|row| !row.get("model_sha256").is_empty());
    let varies = |value: &dyn Fn(&Row) -> String| {
        sides.each_ref().map(|rows| rows.iter().any(|row| value(row) != value(&rows[0])))
    };

    // What both reports sweep must agree. What only one sweeps is set against the other's single value.
    let swept = SETTINGS.map(|(name, _)| varies(&|row| row.get(name)));
    let sweeps_models = varies(&|row| row.model(by_hash)).contains(&true);
    let key = |row: &Row| {
        let settings =
            SETTINGS.iter().zip(swept).filter(|(_, swept)| *swept == [true; 2]).map(|((name, _), _)| row.get(name));
        Vec::from_iter([row.test.clone()].into_iter().chain(sweeps_models.then(|| row.model(by_hash))).chain(settings))
    };
    let mut partners = BTreeMap::<_, Vec<&Row>>::new();
    sides[1].iter().for_each(|row| partners.entry(key(row)).or_default().push(row));
    let pairs = sides[0].iter().flat_map(|a| partners.get(&key(a)).into_iter().flatten().map(move |&b| [a, b]));
    let pairs = Vec::from_iter(pairs.take(MOST_ROWS + 1));
    ensure!(!pairs.is_empty(), "the reports have no test of one model in common");
    ensure!(pairs.len() <= MOST_ROWS, "the reports make more than {MOST_ROWS} pairs");

    let is_shown = |&(name, _): &(&str, &str)| varies(&|row| row.get(name)).contains(&true) || name == "n_threads";
    let shown = Vec::from_iter(SETTINGS.into_iter().filter(is_shown));
    let heading = ["model"]
        .into_iter()
        .chain(shown.iter().map(|(_, heading)| *heading))
        .chain(["test", "A t/s", "B t/s", "B / A"]);
    let rows = pairs.iter().map(|&[a, b]| {
        let both =
            |name| if a.get(name) == b.get(name) { a.get(name) } else { format!("{} / {}", a.get(name), b.get(name)) };
        let ratio = b.mean / a.mean;
        let spread = ratio * (a.deviation / a.mean).hypot(b.deviation / b.mean);
        let figures = [a.test.clone(), a.speed(), b.speed(), format!("{ratio:.3} ± {spread:.3}")];
        [a.get("model_type")].into_iter().chain(shown.iter().map(|(name, _)| both(name))).chain(figures).collect()
    });
    let table = terminal::table([Vec::from_iter(heading.map(String::from))].into_iter().chain(rows));
    print(format!("A: {}\nB: {}\n\n{table}", origin(&sides[0]), origin(&sides[1])))?;

    if pairs.iter().any(|[a, b]| a.model(by_hash) != b.model(by_hash)) {
        note("warning: the two ran different model files");
    }
    let matched = BTreeSet::from_iter(pairs.iter().map(|[a, _]| key(a)));
    for (side, row) in
        ["A", "B"].into_iter().zip(&sides).flat_map(|(side, rows)| rows.iter().map(move |row| (side, row)))
    {
        if !matched.contains(&key(row)) {
            note(format_args!("only {side} has {} of {}", row.test, row.get("model_type")));
        }
    }
    Ok(())
}

/// An array of results, or one on each line.
fn read(path: &Path) -> Result<Vec<Row>> {
    let (source, mut rows) = (input::read_clean(path)?, Vec::new());
    for value in serde_json::Deserializer::from_str(&source).into_iter() {
        match value.context("it is not JSON; write it with -o json")? {
            Value::Array(results) => rows.extend(results),
            result => rows.push(result),
        }
    }
    ensure!(!rows.is_empty(), "it has no results");
    rows.into_iter().map(Row::new).collect()
}

fn origin(rows: &[Row]) -> String {
    let facts = ["build_commit", "backends", "cpu_info", "gpu_info", "instruction_set"].map(|name| rows[0].get(name));
    Vec::from_iter(facts.into_iter().filter(|fact| !fact.is_empty())).join(", ")
}
