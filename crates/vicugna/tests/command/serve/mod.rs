mod access;
mod adapters;
mod calls;
mod devices;
mod editors;
mod graphs;
mod library;
mod load;
mod pages;
mod replies;
mod vectors;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};

use serde_json::{Value, json};

use crate::{BINARY, CHAT, ON_THE_CPU};

const CHATS: &str = "/v1/chat/completions";

struct Server {
    child: Child,
    address: String,
    log: std::thread::JoinHandle<String>,
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Server {
    fn start(flags: &[&str]) -> Self {
        Self::launch(&[&[CHAT, "--temp", "0"], flags].concat(), &[])
    }

    fn launch(words: &[&str], variables: &[(&str, &str)]) -> Self {
        let mut command = Command::new(BINARY);
        command
            .env_clear()
            .env("HF_HUB_OFFLINE", "1")
            .env("HF_HOME", "absent")
            .envs(ON_THE_CPU)
            .envs(variables.iter().copied());
        command.args(["serve", "--port", "0", "-t", "1"]).args(words);
        let mut child = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::<ChildStderr>::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut awaited = lines.by_ref().filter(|line| line.contains("listening") || line.contains("ready"));
        let start = awaited.next().unwrap() + &awaited.next().unwrap();
        let address = start.split_once("http://").unwrap().1.split('"').next().unwrap().to_owned();
        Self { child, address, log: std::thread::spawn(move || Vec::from_iter(lines).join("\n")) }
    }

    /// HTTP/1.0 spares the test from decoding chunks.
    fn send(&self, method: &str, path: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.address) };
        let request =
            format!("{method} {path} HTTP/1.0\r\n{host}{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn call(&self, method: &str, path: &str, headers: &str, body: &str) -> Answer {
        Answer::read(self.send(method, path, headers, body))
    }

    fn get(&self, path: &str) -> Answer {
        self.call("GET", path, "", "")
    }

    fn post(&self, path: &str, body: Value) -> Answer {
        self.call("POST", path, "", &body.to_string())
    }

    #[track_caller]
    fn wait_for(&self, metric: &str, value: f64) {
        let mut tries = (0..3000).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
        assert!(tries.any(|_| self.metric(metric) == value), "{metric} never became {value}");
    }

    fn metric(&self, name: &str) -> f64 {
        let report = self.get("/metrics").body;
        report.lines().find_map(|line| line.strip_prefix(&format!("llamacpp:{name} "))).unwrap().parse().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

impl Answer {
    fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Self { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body: body.to_owned() }
    }

    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    fn events(&self) -> Vec<Value> {
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data: "));
        data.filter(|data| *data != "[DONE]").map(|data| serde_json::from_str(data).unwrap()).collect()
    }

    #[track_caller]
    fn fails(&self, status: u16, words: &[&str]) {
        assert!(
            self.status == status && words.iter().all(|word| self.body.contains(word)),
            "{} {}",
            self.status,
            self.body
        );
        assert_eq!(serde_json::from_str::<Value>(&self.body).unwrap()["error"]["code"], status);
    }
}

/// A chat of one question, with more fields.
fn ask(question: &str, mut fields: Value) -> Value {
    fields["messages"] = json!([{ "role": "user", "content": question }]);
    fields
}

fn joined(events: &[Value], pointer: &str) -> String {
    events.iter().filter_map(|event| event.pointer(pointer)?.as_str()).collect()
}
