//! The input is a bundle, or else names and contents between `|`s, since few changes survive tar's checksums.

use vicugna_hub::{Options, Store};

pub fn import(bytes: &[u8]) {
    let mut archive = tar::Builder::new(Vec::new());
    for [name, content] in Vec::from_iter(bytes.split(|&byte| byte == b'|')).as_chunks().0 {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name.iter_mut().zip(*name).for_each(|(place, &byte)| *place = byte);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, *content).unwrap();
    }
    let home = tempfile::tempdir().unwrap();
    let cache = Some(home.path().join("cache"));
    let store = Store::new(&Options { cache, ..Options::from_variables(|_| None, None) }).unwrap();
    for bundle in [bytes, &archive.into_inner().unwrap()] {
        _ = store.import(bundle, &mut |_| {});
    }
    store.list();
    assert!(home.path().read_dir().unwrap().all(|entry| entry.unwrap().file_name() == "cache"));
}
