//! Prints how alike two texts are: `cargo run --release --example embed -- MODEL TEXT TEXT`.

use vicugna_api::Model;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, source, first, second] = &Vec::from_iter(std::env::args())[..] else { Err("give a model and two texts")? };
    let vectors = Model::load(source)?.embed(&[first, second])?;
    let cosine: f32 = vectors[0].iter().zip(&vectors[1]).map(|(a, b)| a * b).sum();
    println!("{cosine:.3}");
    Ok(())
}
