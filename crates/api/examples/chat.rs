//! Streams a reply: `cargo run --release --example chat -- MODEL QUESTION`.

use std::io::{Write, stdout};

use vicugna_api::{Message, Model};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, source, question] = &Vec::from_iter(std::env::args())[..] else { Err("give a model and a question")? };
    let mut model = Model::load(source)?;
    let mut settings = model.settings();
    (settings.max_tokens, settings.sampling.temperature) = (Some(200), 0.0);
    for piece in model.chat(&[Message::user(question)], &settings)? {
        print!("{}", piece?);
        stdout().flush()?;
    }
    println!();
    Ok(())
}
