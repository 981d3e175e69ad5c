use serde_json::json;

use super::{CHATS, Server, ask};
use crate::{CHAT, Folder, Outcome, SKY, vicugna};

#[test]
fn other_sites_are_kept_out_by_default() {
    let (server, body) = (Server::start(&[]), ask(SKY, json!({})).to_string());
    let call = |method, headers: &str| server.call(method, CHATS, headers, &body);
    for origin in ["https://other.test", "null", "http://localhost:1"] {
        for method in ["POST", "OPTIONS"] {
            let answer = call(method, &format!("Origin: {origin}\r\nContent-Type: text/plain\r\n"));
            answer.fails(403, &["--cors-origins"]);
            assert!(!answer.head.contains("access-control"));
        }
    }
    for host in ["other.test", "localhost.other.test", "127.0.0.1.other.test:80"] {
        call("POST", &format!("Host: {host}\r\nOrigin: http://{host}\r\n")).fails(403, &["Host"]);
    }
    for host in ["LocalHost:1", "[::1]:1", "host.docker.internal:1"] {
        assert_eq!(call("POST", &format!("Host: {host}\r\nOrigin: http://{host}\r\n")).status, 200);
    }
}

#[test]
fn listed_origins_get_cors_headers() {
    let server = Server::start(&["--cors-origins", "https://app.test/,localhost", "--api-key", "k"]);
    let call = |origin| {
        server.call("OPTIONS", CHATS, &format!("Origin: {origin}\r\nAccess-Control-Request-Headers: x-a\r\n"), "")
    };
    for origin in ["https://app.test", "http://localhost:3000"] {
        let head = call(origin).head;
        assert!(head.contains(&format!("allow-origin: {origin}")) && head.contains("allow-headers: x-a"), "{head}");
    }
    call("https://app.test.other.test").fails(403, &[]);
}

#[test]
fn a_key_guards_all_but_health_and_the_page_and_keeps_its_own_prefixes() {
    let folder = Folder::new();
    let server =
        Server::start(&["--api-key", "one", "--api-key-file", &folder.write("keys", "\u{feff}# a\r\ntwo\r\n\r\n")]);
    assert_eq!(server.get("/health").json()["status"], "ok");
    assert!(server.get("/").head.contains("content-security-policy: default-src 'none'"));
    for path in [
        "/markdown",
        "/openapi.json",
        "/page/../props",
        "/v1/models",
        "/props",
        "/slots",
        "/metrics",
        "/nowhere",
        CHATS,
    ] {
        for headers in ["", "Authorization: Bearer \r\n", "X-Api-Key: on\r\n", "X-Api-Key: # a\r\n"] {
            server.call("GET", path, headers, "").fails(401, &["authentication_error"]);
        }
    }
    let cached = |headers| {
        server.call("POST", CHATS, headers, &ask(SKY, json!({})).to_string()).json()["timings"]["cache_n"] != 0
    };
    assert_eq!(
        ["Authorization: bearer one\r\n", "X-Api-Key: two\r\n", "X-Api-Key: one\r\n"].map(cached),
        [false, false, true]
    );
}

#[test]
fn a_server_that_would_be_open_by_mistake_does_not_start() {
    vicugna(&["serve", CHAT, "--host", "0.0.0.0", "--port", "0"]).fails(1, &["--api-key", "--no-api-key"]);
    vicugna(&["serve", CHAT, "--port", "0", "--api-key", ""]).fails(2, &["empty"]);
    vicugna(&["serve", CHAT, "--port", "0"]).env("LLAMA_API_KEY", " ").fails(2, &["empty"]);
    vicugna(&["serve", "absent.gguf", "--port", "0"]).fails(1, &["absent.gguf"]);
}

#[test]
fn the_page_can_be_turned_off() {
    Server::start(&["--no-webui"]).get("/").fails(404, &[]);
}
