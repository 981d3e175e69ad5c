use crate::fails;
use std::fs;
use vicugna_formats::safetensors;

/// One tensor of two numbers, laid out as the safetensors specification says.
fn shard(name: &str, dtype: &str, data: [u8; 4]) -> Vec<u8> {
    let header = format!(r#"{{"{name}":{{"dtype":"{dtype}","shape":[1,2],"data_offsets":[0,4]}}}}"#);
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

#[test]
fn shards_are_gathered_through_their_index() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    let index = |b: &str| {
        let json = format!("\u{feff}{{\"weight_map\":\r\n{{\"a\": \"1.safetensors\", \"b\": \"{b}\"}}}}");
        write("model.safetensors.index.json", json.as_bytes());
        safetensors::open(folder.path())
    };
    fails(safetensors::open(folder.path()), &["neither model.safetensors"]);
    write("1.safetensors", &shard("a", "BF16", [0x80, 0x3f, 0x00, 0xc0]));
    fails(index("2.safetensors"), &["2.safetensors"]);
    fails(index("1.safetensors"), &["lacks tensor `b`"]);
    fails(index("../2.safetensors"), &["not a file inside"]);

    write("2.safetensors", &shard("b", "I16", [0; 4]));
    fails(index("2.safetensors"), &["`b`", "I16"]);
    let whole = shard("b", "F16", [0x00, 0x3c, 0x00, 0xb8]);
    write("2.safetensors", &whole[..whole.len() - 1]);
    fails(index("2.safetensors"), &["2.safetensors", "cut short"]);
    write("2.safetensors", &whole);
    let model = index("2.safetensors").unwrap();
    assert_eq!(["a", "b"].map(|name| model.tensor(name).unwrap().to_f32()), [[1.0, -2.0], [1.0, -0.5]]);
}
