//! Prints results in llama-bench's five formats, a row at a time.

use clap::ValueEnum;
use serde_json::{Map, Value};

use super::record::{BUILD, Record};
use crate::terminal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Md,
    Csv,
    Json,
    Jsonl,
    Sql,
    None,
}

/// A column of the Markdown table that shows one field: its title, the field, and its width.
pub type Column = (&'static str, &'static str, usize);

pub struct Report {
    format: Format,
    /// The settings that the Markdown table shows.
    columns: Vec<Column>,
    is_started: bool,
    /// The lines under the Markdown table.
    notes: Vec<String>,
}

impl Report {
    pub fn new(format: Format, columns: Vec<Column>) -> Self {
        Self { format, columns, is_started: false, notes: Vec::new() }
    }

    /// The text of one result, after the heading if it is the first.
    pub fn row(&mut self, record: &Record) -> String {
        let mut fields = record.fields();
        let device = format!("device: {}\n", record.info.setup());
        for note in [device, format!("model: {}, SHA-256 {}\n", text(&fields["model_type"]), record.sha256)] {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
        let names = |separator| fields.keys().map(String::as_str).collect::<Vec<_>>().join(separator);
        let values =
            |quote: fn(&Value) -> String, separator| fields.values().map(quote).collect::<Vec<_>>().join(separator);
        let is_first = !std::mem::replace(&mut self.is_started, true);
        let (heading, row) = match self.format {
            Format::Md => self.markdown(record, &fields),
            Format::Csv => (names(",") + "\n", values(csv_value, ",") + "\n"),
            Format::Sql => {
                let row = format!("INSERT INTO llama_bench ({}) VALUES ({});\n", names(", "), values(sql_value, ", "));
                (sql_table(&fields), row)
            }
            Format::Jsonl => {
                fields.extend(record.details());
                (String::new(), format!("{}\n", Value::from(fields)))
            }
            Format::Json => {
                fields.extend(record.details());
                let object = format!("\n{:#}", Value::from(fields)).replace('\n', "\n  ");
                ("[".to_owned(), if is_first { object } else { format!(",{object}") })
            }
            Format::None => Default::default(),
        };
        if is_first { heading + &row } else { row }
    }

    /// What follows the last row.
    pub fn end(&self) -> String {
        match self.format {
            Format::Md if self.is_started => format!("\nbuild: {BUILD} (0)\n{}", self.notes.concat()),
            Format::Json if self.is_started => "\n]\n".to_owned(),
            _ => String::new(),
        }
    }

    fn markdown(&self, record: &Record, fields: &Map<String, Value>) -> (String, String) {
        let speed = record.speed();
        // A negative width aligns to the left.
        let mut cells = vec![
            ("model", -30, text(&fields["model_type"])),
            ("size", 10, terminal::size(record.info.weight_bytes)),
            ("params", 10, terminal::parameters(record.info.parameters)),
            ("backend", -10, text(&fields["backends"])),
        ];
        cells.extend(self.columns.iter().map(|&(title, field, width)| (title, width as isize, text(&fields[field]))));
        cells.push(("test", 15, record.test.to_string()));
        cells.push(("t/s", 20, format!("{:.2} ± {:.2}", speed.mean(), speed.deviation())));

        let [mut titles, mut rule, mut row] = ["|"; 3].map(String::from);
        for (title, signed, value) in cells {
            let width = signed.unsigned_abs();
            let cell =
                |text: &str| if signed < 0 { format!(" {text:<width$} |") } else { format!(" {text:>width$} |") };
            titles += &cell(title);
            rule += &cell(&("-".repeat(width - 1) + if signed < 0 { "-" } else { ":" }));
            row += &cell(&value);
        }
        (format!("{titles}\n{rule}\n"), row + "\n")
    }
}

pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(on) => u8::from(*on).to_string(),
        Value::Number(number) if number.is_f64() => format!("{:.6}", number.as_f64().unwrap_or_default()),
        other => other.to_string(),
    }
}

/// A spreadsheet runs a cell that starts like a formula, even in quotes, unless an apostrophe comes first.
fn csv_value(value: &Value) -> String {
    let is_formula = value.as_str().is_some_and(|text| text.starts_with(['=', '+', '-', '@', '\t', '\r']));
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text(value).replace('"', "\"\""))
}

fn sql_value(value: &Value) -> String {
    format!("'{}'", text(value).replace('\'', "''"))
}

fn sql_table(fields: &Map<String, Value>) -> String {
    let column = |(name, value): (&String, &Value)| match value {
        Value::String(_) => format!("  {name} TEXT"),
        _ if value.is_f64() => format!("  {name} REAL"),
        _ => format!("  {name} INTEGER"),
    };
    let columns: Vec<_> = fields.iter().map(column).collect();
    format!("CREATE TABLE IF NOT EXISTS llama_bench (\n{}\n);\n\n", columns.join(",\n"))
}
