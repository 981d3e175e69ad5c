use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{Answer, CHATS, Server, ask};
use crate::SKY;

/// A reply that would take minutes.
fn endless(stream: bool) -> String {
    ask(SKY, json!({ "ignore_eos": true, "stream": stream })).to_string()
}

#[test]
fn a_seeded_request_is_the_same_cold_cached_undrafted_and_among_others() {
    let request = |seed: u32| {
        let fields = json!({ "seed": seed, "temperature": 1.5, "max_tokens": 60, "ignore_eos": true, "logprobs": true, "top_logprobs": 2 });
        ask(&"Count to ten. ".repeat(1 + seed as usize % 3 * 9), fields)
    };
    let choices = |answer: Answer| answer.json()["choices"].take();
    let plain = Server::start(&["--spec-type", "none", "-np", "1"]);
    let alone: Vec<Value> = (0..8).map(|seed| choices(plain.post(CHATS, request(seed)))).collect();
    assert_ne!(alone[0], alone[3]);

    // The cache holds too little for all at once.
    let busy = Server::start(&["-c", "256", "-cram", "0", "-ub", "24", "-md", crate::CHAT]);
    let streams = Vec::from_iter((0..16).map(|index| busy.send("POST", CHATS, "", &request(index % 8).to_string())));
    for (stream, alone) in streams.into_iter().zip(alone.iter().cycle()) {
        assert_eq!(&choices(Answer::read(stream)), alone);
    }
}

#[test]
fn a_client_that_leaves_stops_its_work() {
    let server = Server::start(&["-c", "200000", "-np", "1"]);
    for stream in [true, false] {
        let clients = [0, 1].map(|_| server.send("POST", CHATS, "", &endless(stream)));
        server.wait_for("requests_processing", 1.0);
        server.wait_for("requests_deferred", 1.0);
        assert_eq!(server.get("/slots").json()[0]["is_processing"], true);
        drop(clients);
        server.wait_for("requests_deferred", 0.0);
        server.wait_for("requests_processing", 0.0);
    }
}

#[test]
fn a_full_queue_refuses_and_then_recovers() {
    let server = Server::start(&["-c", "200000", "-np", "1"]);
    let many = ask(SKY, json!({ "ignore_eos": true, "n": 128 }));
    let clients = [0, 1].map(|_| server.send("POST", CHATS, "", &many.to_string()));
    server.wait_for("requests_deferred", 255.0);
    server.post(CHATS, many).fails(503, &["queue is full"]);
    drop(clients);
    server.wait_for("requests_deferred", 0.0);
    assert_eq!(server.post(CHATS, ask(SKY, json!({}))).status, 200);
}

#[test]
fn a_request_that_never_arrives_times_out() {
    let server = Server::start(&["--timeout", "1"]);
    let [mut headless, bodiless] = ["POST /completion HT", "POST /completion HTTP/1.0\r\nContent-Length: 9\r\n\r\n{"]
        .map(|start| {
            let mut stream = TcpStream::connect(&server.address).unwrap();
            stream.write_all(start.as_bytes()).unwrap();
            stream
        });
    Answer::read(bodiless).fails(408, &["in time"]);
    headless.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn probes_and_a_gateways_gauges_answer_while_the_model_works() {
    let server = Server::start(&["-c", "200000", "-np", "1", "--cache-ram", "0"]);
    let gauges = || {
        let report = server.get("/metrics").body;
        Vec::from_iter(
            report.lines().filter_map(|line| line.strip_prefix("vllm:")?.split_once(' ')?.1.parse::<f64>().ok()),
        )
    };
    let clients = [0; 3].map(|_| server.send("POST", CHATS, "", &endless(false)));
    server.wait_for("requests_processing", 1.0);
    server.wait_for("requests_deferred", 2.0);
    assert!(matches!(gauges()[..], [1.0, 2.0, used] if 0.0 < used && used < 1.0));
    assert_eq!(["/livez", "/readyz", "/health"].map(|path| server.get(path).status), [200; 3]);
    drop(clients);
    server.wait_for("requests_deferred", 0.0);
    server.wait_for("requests_processing", 0.0);
    server.wait_for("requests_deferred", 0.0);
    assert_eq!(gauges(), [0.0; 3]);
}

#[cfg(unix)]
#[test]
fn a_stream_that_outlasts_the_drain_gets_an_error_and_the_log_has_no_prompt() {
    let mut server = Server::start(&["-c", "200000", "--drain-timeout", "0"]);
    assert_eq!(server.post(CHATS, ask(SKY, json!({}))).status, 200);
    let client = server.send("POST", CHATS, "", &endless(true));
    server.wait_for("requests_processing", 1.0);
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &format!("kill {}", server.child.id())])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(Answer::read(client).events().last().unwrap()["error"]["code"], 503);
    assert!(server.child.wait().unwrap().success());

    let log = std::mem::replace(&mut server.log, std::thread::spawn(String::new)).join().unwrap();
    assert!(log.contains("reply_tokens=") && !log.contains("sky"), "{log}");
}
