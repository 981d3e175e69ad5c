use std::{env, fs};

#[test]
fn the_header_matches_the_source() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let mut generated = Vec::new();
    cbindgen::Builder::new().with_config(config).with_src("src/lib.rs").generate().unwrap().write(&mut generated);
    if env::var_os("VICUGNA_WRITE_HEADER").is_some() {
        fs::write("include/vicugna.h", &generated).unwrap();
    }
    let kept = fs::read_to_string("include/vicugna.h").unwrap();
    assert!(kept.lines().eq(str::from_utf8(&generated).unwrap().lines()), "run it again with VICUGNA_WRITE_HEADER=1");
}
