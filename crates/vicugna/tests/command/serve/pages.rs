use serde_json::json;

use super::{Server, ask};
use crate::{CHAT, Folder, Outcome, SKY, vicugna};

#[test]
fn a_folder_is_served_and_nothing_outside_it() {
    let folder = Folder::new();
    for name in ["secret", "page/index.html", "page/js/a é.js", "page/.env", "page/props"] {
        folder.write(name, name);
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink("../secret", folder.path("page/link")).unwrap();
    let server = Server::start(&["--path", &folder.path("page"), "--api-key", "k"]);
    let script = server.get("/js/a%20%C3%A9.js?v=1");
    assert!(server.get("/").body == "page/index.html" && script.head.contains("content-type: text/javascript"));
    let absolute = format!("/{}", folder.path("secret"));
    for path in [
        "/../secret",
        "/%2e%2e/secret",
        "/js/..%2f..%2fsecret",
        "/..%5csecret",
        &absolute,
        "/link",
        "/.env",
        "/js",
        "/a%00",
    ] {
        server.call("GET", path, "X-Api-Key: k\r\n", "").fails(404, &[]);
    }
    server.get("/props").fails(401, &[]);
    vicugna(&["serve", CHAT, "--path", &folder.path("secret")]).fails(1, &["cannot serve the folder"]);
}

#[test]
fn a_prefix_moves_the_routes_and_the_page() {
    let server = Server::start(&["--api-prefix", "llm/", "--api-key", "k"]);
    let chat = |path, headers| server.call("POST", path, headers, &ask(SKY, json!({})).to_string()).status;
    assert_eq!(
        [chat("/llm/v1/chat/completions", "X-Api-Key: k\r\n"), chat("/llm/v1/chat/completions", "")],
        [200, 401]
    );
    assert_eq!(
        ["/llm/health", "/llm/", "/llm/page/main.js", "/llm", "/health"].map(|path| server.get(path).status),
        [200, 200, 200, 307, 404]
    );
    vicugna(&["serve", CHAT, "--api-prefix", "/{a}"]).fails(1, &["prefix"]);
}
