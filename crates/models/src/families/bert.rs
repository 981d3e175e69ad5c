//! BERT (Devlin et al., 2018): the encoder behind MiniLM, BGE, E5 and the MS MARCO cross-encoders.

use vicugna_program::{Activation, Index, Rows};

use super::Family;
use crate::blocks::{encoder_attention, mlp};
use crate::import::{Import, Names, Renamed};
use crate::net::{CLASSIFIER, Net};
use crate::{Error, Pooling, Purpose, Result};

pub const FAMILY: Family = Family {
    name: "bert",
    model_types: &["bert"],
    defaults: &[],
    spellings: &[],
    guessing_layer: None,
    purpose: Purpose::Embed(Pooling::Mean),
    own_keys: &[CAUSAL, "hidden_act"],
    forward,
    rename,
    import,
};

pub const CAUSAL: &str = "attention.causal";
const POOLER: [&str; 2] = ["cls.weight", "cls.bias"];

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let mut x = input(net, net.embed()? + net.look_up("position_embd.weight", Index::Position)?)?;
    for layer in net.layers() {
        x = layer.layer_norm("attn_output_norm", x + encoder_attention(&layer, None, x)?)?;
        x = layer.output(layer.layer_norm("layer_output_norm", x + mlp(&layer, Activation::Gelu, x)?)?);
    }
    output(net, x)
}

/// Adds the side of a pair to the embeddings `x`.
pub fn input<'a>(net: &'a Net<'a>, x: Rows<'a>) -> Result<Rows<'a>> {
    if net.settings.optional(CAUSAL)? == Some(true) {
        return Err(net.settings.unsupported(CAUSAL, "causal attention in an encoder"));
    }
    let sides = net.has("token_types.weight").then(|| net.look_up("token_types.weight", Index::Text)).transpose()?;
    net.layer_norm("token_embd_norm", sides.map_or(x, |sides| x + sides))
}

pub fn output<'a>(net: &'a Net<'a>, x: Rows<'a>) -> Result<Rows<'a>> {
    match net.purpose {
        Purpose::Rank if !net.has(CLASSIFIER) => Err(Error::NoClassifier),
        Purpose::Rank if !net.has(POOLER[0]) => Err(Error::NoPooler),
        Purpose::Rank => net.linear("cls.output", net.linear("cls", x, net.width)?.activate(Activation::Tanh), 1),
        Purpose::Embed(_) | Purpose::Generate => Ok(x),
    }
}

const NAMES: Names = Names {
    model: "bert.",
    layers: "encoder.layer.",
    outside_layers: &[
        ("embeddings.word_embeddings", "token_embd"),
        ("embeddings.position_embeddings", "position_embd"),
        ("embeddings.token_type_embeddings", "token_types"),
        ("embeddings.LayerNorm", "token_embd_norm"),
        ("pooler.dense", "cls"),
        ("classifier", "cls.output"),
    ],
    inside_layers: &[
        ("attention.self.query", "attn_q"),
        ("attention.self.key", "attn_k"),
        ("attention.self.value", "attn_v"),
        ("attention.output.dense", "attn_output"),
        ("attention.output.LayerNorm", "attn_output_norm"),
        ("intermediate.dense", "ffn_up"),
        ("output.dense", "ffn_down"),
        ("output.LayerNorm", "layer_output_norm"),
    ],
};

fn rename(name: &str) -> Renamed {
    // The heads of pre-training.
    if name.starts_with("cls.") {
        return Renamed::Dropped;
    }
    NAMES.translate(&name.replace(".gamma", ".weight").replace(".beta", ".bias"), &[])
}

fn import(import: &mut Import) -> Result<()> {
    import.config.refuse("hidden_act", "another activation than GELU", &["gelu"])?;
    import.config.refuse("position_embedding_type", "relative positions", &["absolute"])?;
    import_shape(import)
}

pub fn import_shape(import: &mut Import) -> Result<()> {
    import.config.refuse("is_decoder", "causal attention in an encoder", &["false"])?;
    import.set(CAUSAL, false);
    import.set("attention.layer_norm_epsilon", import.config.optional("layer_norm_eps")?.unwrap_or(1e-12f32));
    let texts = import.config.optional("type_vocab_size")?.unwrap_or(2u32);
    import.checkpoint.metadata.insert("tokenizer.ggml.token_type_count", texts);
    if import.checkpoint.get(CLASSIFIER).is_some() {
        import.set_purpose(Purpose::Rank);
    } else {
        POOLER.iter().for_each(|name| drop(import.checkpoint.remove(name)));
    }
    Ok(())
}
