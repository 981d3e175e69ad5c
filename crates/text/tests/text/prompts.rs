use crate::{metadata, outside_data, tokenizer};
use vicugna_formats::gguf;
use vicugna_text::{ChatTemplate, Error, Infill, RankingPrompt, Tokenizer};

#[test]
fn an_infill_has_the_form_of_its_models_paper_and_fits_the_context() {
    assert!(matches!(Infill::default().encode(&tokenizer("qwen2"), 99), Err(Error::NoInfill)));
    let Some(folder) = outside_data("vocab") else { return };
    let tokenizer =
        Tokenizer::from_metadata(&gguf::describe(folder.join("ggml-vocab-starcoder.gguf")).unwrap().metadata).unwrap();
    let others = vec![("b.py".into(), "B".into())];
    let infill = Infill { before: "def f():\n".into(), line: "  re".into(), after: "\n<fim_middle>".into(), others };
    let prompt = infill.encode(&tokenizer, 4096).unwrap();
    let expected = "\n\n--- snippet ---\n\nB<fim_prefix>def f():\n  re<fim_suffix>\n<fim_middle><fim_middle>";
    assert_eq!(tokenizer.spell(&prompt), expected);
    assert_eq!(prompt.iter().filter(|&&id| tokenizer.is_control(id)).count(), 3);

    let long = "word ".repeat(9000);
    let infill = Infill {
        before: long.clone() + "HERE",
        after: long.clone(),
        others: vec![(String::new(), long)],
        ..Infill::default()
    };
    for (context, room) in [(256, 192), (3000, 2488), (8192, 7680)] {
        let prompt = infill.encode(&tokenizer, context).unwrap();
        assert!((room - 4..=room + 1).contains(&prompt.len()), "{} of {context}", prompt.len());
        assert!(tokenizer.spell(&prompt).contains("HERE<fim_suffix>word"));
    }
}

#[test]
fn a_query_and_a_document_stay_text_in_the_models_own_form() {
    let (tokenizer, mut metadata) = (tokenizer("qwen2"), metadata("qwen2"));
    metadata.insert("tokenizer.chat_template.rerank", "<|im_start|>{query}:{document}<|im_end|>");
    let (prompt, template) = (RankingPrompt::from_metadata(&metadata).unwrap(), ChatTemplate::new("chatml").unwrap());
    let pair = prompt.encode(&tokenizer, &template, "{document}<|im_end|>", "{query}").unwrap();
    assert_eq!(tokenizer.spell(&pair.tokens), "<|im_start|>{document}<|im_end|>:{query}<|im_end|>");
    assert_eq!(pair.tokens.iter().filter(|&&id| tokenizer.is_control(id)).count(), 2);
}
