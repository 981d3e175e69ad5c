//! A hub on loopback. It answers as the real one does, and a test may alter any reply.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use percent_encoding::percent_decode_str;
use ring::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use serde_json::{Value, json};

pub const REPOSITORY: &str = "owner/repo";
pub const SIZE: usize = 20_000;
/// So small that most tests also turn pages.
const PAGE: usize = 3;
/// All stand at the newest commit.
const REVISIONS: [&str; 3] = ["main", "v1", "refs%2Fpr%2F1"];

#[derive(Clone)]
pub struct Request {
    pub target: String,
    pub authorization: Option<String>,
    pub first_byte: usize,
}

impl Request {
    pub fn file(&self) -> Option<String> {
        let (_commit, path) = self.target.split_once("/resolve/")?.1.split_once('/')?;
        Some(percent_decode_str(path.split(['?', '#']).next()?).decode_utf8_lossy().into_owned())
    }
}

#[derive(Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// Send only this much of the body.
    pub cut: Option<usize>,
    /// Then stay silent until the client leaves.
    pub stall: bool,
}

impl Reply {
    /// Sends nothing at all.
    pub const NONE: Self = Self::status(0);

    pub const fn status(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new(), cut: None, stall: false }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::status(200) }
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }
}

type Alteration = Box<dyn FnMut(&Request, Reply) -> Reply + Send>;

#[derive(Default)]
struct State {
    commits: u32,
    files: BTreeMap<String, Vec<u8>>,
    connections: usize,
    requests: Vec<Request>,
    alteration: Option<Alteration>,
}

#[derive(Clone)]
pub struct Mock {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub fn new(files: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        files.iter().for_each(|file| mock.put(file, content(file)));
        let server = mock.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                server.state().connections += 1;
                let server = server.clone();
                thread::spawn(move || server.serve(stream));
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn commit(&self) -> String {
        format!("{:040x}", self.state().commits)
    }

    /// Makes a commit that adds or replaces a file.
    pub fn put(&self, file: &str, content: impl Into<Vec<u8>>) {
        let mut state = self.state();
        state.files.insert(file.to_owned(), content.into());
        state.commits += 1;
    }

    pub fn remove(&self, file: &str) {
        let mut state = self.state();
        state.files.remove(file);
        state.commits += 1;
    }

    pub fn alter(&self, alteration: impl FnMut(&Request, Reply) -> Reply + Send + 'static) {
        self.state().alteration = Some(Box::new(alteration));
    }

    /// Alters the next `count` replies that carry a file.
    pub fn alter_files(&self, mut count: usize, alteration: impl Fn(Reply) -> Reply + Send + 'static) {
        self.alter(move |request, reply| {
            if count == 0 || request.file().is_none() {
                return reply;
            }
            count -= 1;
            alteration(reply)
        });
    }

    pub fn connections(&self) -> usize {
        self.state().connections
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    /// The first byte of each request for a file.
    pub fn offsets(&self) -> Vec<usize> {
        self.requests().iter().filter(|request| request.file().is_some()).map(|request| request.first_byte).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
        let request = Request {
            target: target.to_owned(),
            authorization: header("authorization: ").map(str::to_owned),
            first_byte: header("range: bytes=").map_or(0, |range| range.trim_end_matches('-').parse().unwrap()),
        };
        let mut reply = self.answer(&request);
        self.state().requests.push(request.clone());
        if let Some(alteration) = &mut self.state().alteration {
            reply = alteration(&request, reply);
        }
        if reply.status != Reply::NONE.status {
            let headers: String = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let (status, length) = (reply.status, reply.body.len());
            write!(stream, "HTTP/1.1 {status} X\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n")?;
            stream.write_all(&reply.body[..reply.cut.unwrap_or(length).min(length)])?;
        }
        if reply.stall {
            io::copy(&mut stream, &mut io::sink())?;
        }
        Ok(())
    }

    fn answer(&self, request: &Request) -> Reply {
        let commit = self.commit();
        let files = &self.state().files;
        let tree = format!("/api/models/{REPOSITORY}/tree/{commit}?recursive=true");
        if REVISIONS
            .iter()
            .chain([&&*commit])
            .any(|it| request.target == format!("/api/models/{REPOSITORY}/revision/{it}"))
        {
            Reply::ok(json!({"id": REPOSITORY, "sha": commit}).to_string())
        } else if let Some(query) = request.target.strip_prefix(&tree) {
            let start = query.strip_prefix("&cursor=").map_or(0, |cursor| cursor.parse().unwrap());
            let mut page: Vec<_> = files.iter().skip(start).take(PAGE).map(|(path, bytes)| node(path, bytes)).collect();
            page.push(json!({"type": "directory", "oid": commit, "size": 0, "path": "folder.gguf"}));
            let (reply, next) = (Reply::ok(Value::from(page).to_string()), start + PAGE);
            let link = format!("<{}{tree}&cursor={next}>; rel=\"next\"", self.url());
            if next < files.len() { reply.with("Link", link) } else { reply }
        } else if let Some(bytes) = request.file().and_then(|file| files.get(&file)) {
            Reply { status: if request.first_byte > 0 { 206 } else { 200 }, ..Reply::ok(&bytes[request.first_byte..]) }
        } else {
            Reply::status(404)
        }
    }
}

/// Bytes that differ from file to file and from place to place.
pub fn content(file: &str) -> Vec<u8> {
    (0..).flat_map(|index| format!("{file} {index}\n").into_bytes()).take(SIZE).collect()
}

fn node(path: &str, bytes: &[u8]) -> Value {
    let object = [format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat();
    let oid = hash(&SHA1_FOR_LEGACY_USE_ONLY, &object);
    let mut node = json!({"type": "file", "oid": oid, "size": bytes.len(), "path": path});
    if path.ends_with(".gguf") || path.ends_with(".safetensors") {
        node["lfs"] = json!({"oid": hash(&SHA256, bytes), "size": bytes.len(), "pointerSize": 134});
    }
    node
}

fn hash(algorithm: &'static Algorithm, bytes: &[u8]) -> String {
    digest(algorithm, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
