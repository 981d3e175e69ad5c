//! A command's help, with each flag spelt as it is typed. clap's own cannot show `-hf`.

use std::fmt::Write;

use clap::builder::StyledStr;
use clap::{Arg, Command};

use super::spelling::{Kind, spellings};

/// Where descriptions start.
const INDENT: usize = 34;
const WIDTH: usize = 110;

pub fn render(command: &Command) -> StyledStr {
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    let paragraphs: Vec<_> = about.split("\n\n").map(|paragraph| wrap(paragraph, 0)).collect();
    let mut help = format!("{}\n\n{}\n", paragraphs.join("\n\n"), command.clone().render_usage().ansi());

    let mut sections: Vec<(&str, String)> = Vec::new();
    for arg in command.get_positionals().chain(command.get_arguments().filter(|arg| !arg.is_positional())) {
        let heading = if arg.is_positional() { "Arguments" } else { arg.get_help_heading().unwrap_or("Options") };
        match sections.iter_mut().find(|section| section.0 == heading) {
            Some((_, entries)) => *entries += &entry(arg),
            None => sections.push((heading, entry(arg))),
        }
    }
    let style = command.get_styles().get_header();
    for (heading, entries) in sections {
        write!(help, "\n{style}{heading}:{style:#}\n{entries}").expect("a string takes any text");
    }
    help.into()
}

fn entry(arg: &Arg) -> String {
    let spellings: Vec<_> = spellings(arg).into_iter().map(|spelling| spelling.text).collect();
    let value = arg.get_value_names().filter(|_| Kind::of(arg) == Kind::Value).unwrap_or_default().join(" ");
    let left = format!("  {}", format!("{} {value}", spellings.join(", ")).trim());

    let mut text = arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default();
    if Kind::of(arg) == Kind::Value {
        text.extend(arg.get_default_values().iter().map(|default| format!(" [default: {}]", default.display())));
    }
    text.extend(arg.get_env().map(|name| format!(" [{}]", name.display())));
    let gap = if left.len() + 2 > INDENT { format!("\n{:INDENT$}", "") } else { " ".repeat(INDENT - left.len()) };
    format!("{left}{gap}{}\n", wrap(&text, INDENT))
}

/// Breaks a text that starts in column `indent`.
fn wrap(text: &str, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if indent + line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join(&format!("\n{:indent$}", ""))
}
