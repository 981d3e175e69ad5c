//! The input is a file's header. Zeros follow it, so that no effort goes to weights.

use std::io::Write;

use vicugna_program::conformance::run_alone;
use vicugna_program::{Reference, passes};
use vicugna_text::{Chat, ChatTemplate, Encoding, Message, Tokenizer};

const FILE_BYTES: u64 = 1 << 18;

pub fn load(header: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(header).and_then(|()| file.as_file().set_len(FILE_BYTES)).unwrap();
    let Ok(checkpoint) = vicugna_models::open(file.path()) else { return };
    if let Ok(tokenizer) = Tokenizer::from_metadata(&checkpoint.metadata) {
        tokenizer.spell(&tokenizer.encode("Why is the sky 蓝?<|im_end|>", Encoding::PROMPT));
        let chat = Chat::new(vec![Message::user("Hi")]);
        _ = ChatTemplate::from_metadata(&checkpoint.metadata).and_then(|template| template.encode(&tokenizer, &chat));
    }
    _ = vicugna_models::build_drafter(&checkpoint);
    if let Ok(model) = vicugna_models::build(&checkpoint) {
        _ = run_alone(&Reference, &passes::optimize(&model.program), &[0]);
    }
}
