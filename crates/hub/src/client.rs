//! The only code that opens a connection, so the only place that must know of offline mode and the token.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::header::{AUTHORIZATION, LOCATION, RANGE, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderValue, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

use crate::{Error, Options, Result, Token};

const MOST_REDIRECTS: usize = 10;
const MOST_RETRIES: u32 = 4;
/// The hub's rate limits count in windows of five minutes.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(crate) struct Client {
    agent: Agent,
    endpoint: Uri,
    authorization: Option<HeaderValue>,
    offline: bool,
    retry_delay: Duration,
}

/// One GET.
pub(crate) struct Request<'a> {
    pub url: &'a str,
    /// What errors call the thing asked for.
    pub what: &'a str,
    pub first_byte: u64,
    /// When the whole reply must have arrived.
    pub deadline: Option<Instant>,
}

impl Client {
    pub fn new(options: &Options) -> Result<Self> {
        let endpoint = web_address(&options.endpoint).ok_or(Error::Endpoint)?;
        let authorization = options.token.as_ref().map(Token::header).transpose()?;
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far sooner than aws-lc")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(Proxy::try_from_env().filter(|_| options.use_proxy))
            .user_agent(concat!("vicugna/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // Redirects are followed in `get`, which decides anew for each hop whether it may see the token.
            .max_redirects(0)
            .timeout_resolve(Some(options.stall_timeout))
            .timeout_connect(Some(options.stall_timeout))
            .timeout_per_read(Some(options.stall_timeout))
            .timeout_per_write(Some(options.stall_timeout));
        let agent = config.build().new_agent();
        Ok(Self { agent, endpoint, authorization, offline: options.offline, retry_delay: options.retry_delay })
    }

    /// The address of `path` on the hub.
    pub fn url(&self, path: &str) -> String {
        format!("{}/{}", self.endpoint.to_string().trim_end_matches('/'), utf8_percent_encode(path, ESCAPED))
    }

    /// As [`Client::url`], with a last part in which a slash is no separator.
    pub fn url_of(&self, path: &str, last: &str) -> String {
        format!("{}/{}", self.url(path), utf8_percent_encode(last, ESCAPED).to_string().replace('/', "%2F"))
    }

    /// Follows redirects, and returns only a successful reply.
    pub fn get(&self, request: &Request) -> Result<Response<Body>> {
        if self.offline {
            return Err(Error::Offline);
        }
        let invalid = |cause: &str| Error::Reply { what: request.what.to_owned(), cause: cause.to_owned() };
        let mut uri = self.endpoint.clone();
        let mut location = request.url.to_owned();
        for _ in 0..=MOST_REDIRECTS {
            uri = follow(&uri, &location).ok_or_else(|| invalid("it leads to an invalid or unencrypted address"))?;
            let response = self.send(&uri, request)?;
            match response.headers().get(LOCATION).and_then(|value| value.to_str().ok()) {
                Some(next) if response.status().is_redirection() => location = next.to_owned(),
                _ => return self.successful(response, &uri, request.what),
            }
        }
        Err(invalid("it redirects too often"))
    }

    fn send(&self, uri: &Uri, request: &Request) -> Result<Response<Body>> {
        let time_left = request.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let mut builder = self.agent.get(uri).config().timeout_global(time_left).build();
        if let Some(authorization) = self.authorization.as_ref().filter(|_| self.is_hub(uri)) {
            builder = builder.header(AUTHORIZATION, authorization);
        }
        if request.first_byte > 0 {
            builder = builder.header(RANGE, format!("bytes={}-", request.first_byte));
        }
        builder.call().map_err(|cause| Error::Connection { host: host(uri), cause: cause.to_string() })
    }

    fn successful(&self, response: Response<Body>, uri: &Uri, what: &str) -> Result<Response<Body>> {
        match response.status().as_u16() {
            200 | 206 => Ok(response),
            401 | 403 if self.is_hub(uri) => Err(self.denied(what)),
            404 => Err(Error::NotFound { what: what.to_owned() }),
            status => {
                Err(Error::Status { host: host(uri), status, retry_after: retry_after(status, response.headers()) })
            }
        }
    }

    fn is_hub(&self, uri: &Uri) -> bool {
        origin(uri) == origin(&self.endpoint)
    }

    pub fn denied(&self, what: &str) -> Error {
        Error::Denied { what: what.to_owned(), sent_token: self.authorization.is_some() }
    }

    /// The error for a reply whose body stopped early.
    pub fn dropped(&self, what: &str, cause: impl std::fmt::Display) -> Error {
        Error::Connection { host: host(&self.endpoint), cause: format!("{what} was cut short: {cause}") }
    }

    /// How long to wait before trying again, after `retries` retries in vain; `None` to give up.
    pub fn pause(&self, error: &Error, retries: u32) -> Option<Duration> {
        let pause = match error {
            Error::Status { retry_after: Some(pause), .. } => *pause,
            _ => self.retry_delay * 2u32.pow(retries),
        };
        (error.is_transient() && retries < MOST_RETRIES && pause <= LONGEST_PAUSE).then_some(pause)
    }
}

/// `Retry-After` is seconds or a date. The hub's own limits come as `RateLimit: "api";r=0;t=SECONDS`, on every reply.
fn retry_after(status: u16, headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = |text: &str| text.parse().ok().map(Duration::from_secs);
    let date = |text| Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    let limit = || {
        seconds(text("ratelimit").filter(|_| status == 429)?.split(';').find_map(|it| it.trim().strip_prefix("t="))?)
    };
    text(RETRY_AFTER.as_str()).and_then(|text| seconds(text).or_else(|| date(text))).or_else(limit)
}

fn web_address(text: &str) -> Option<Uri> {
    text.parse().ok().filter(|uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some())
}

/// Where `location` leads from `base`, unless that is from HTTPS to plain HTTP.
fn follow(base: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (base.scheme_str()?, base.authority()?);
    let absolute = match location.as_bytes() {
        [b'/', b'/', ..] => format!("{scheme}:{location}"),
        [b'/', ..] => format!("{scheme}://{authority}{location}"),
        _ => location.to_owned(),
    };
    web_address(&absolute).filter(|next| scheme == "http" || next.scheme_str() == Some("https"))
}

fn host(uri: &Uri) -> String {
    uri.host().unwrap_or_default().to_ascii_lowercase()
}

fn origin(uri: &Uri) -> (bool, String, u16) {
    let encrypted = uri.scheme_str() == Some("https");
    (encrypted, host(uri), uri.port_u16().unwrap_or(if encrypted { 443 } else { 80 }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_never_drop_encryption() {
        let base = web_address("https://hub.test/a/b").unwrap();
        let next = |location| follow(&base, location).map(|uri| uri.to_string());
        assert_eq!(next("/c?d=e").unwrap(), "https://hub.test/c?d=e");
        assert_eq!(next("//cdn.test/c").unwrap(), "https://cdn.test/c");
        assert_eq!(next("http://hub.test/c"), None);
        assert_eq!(next("file:///c"), None);
    }

    #[test]
    fn a_pause_is_read_in_each_of_its_spellings() {
        let pause = |status, name: &str, value: &str| {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            retry_after(status, &headers).map(|pause| pause.as_secs())
        };
        assert_eq!(pause(503, "retry-after", "7"), Some(7));
        assert_eq!(pause(503, "retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"), Some(0));
        assert!(pause(503, "retry-after", "Fri, 01 Jan 2100 00:00:00 GMT") > Some(1 << 20));
        assert_eq!([429, 503].map(|status| pause(status, "ratelimit", "\"api\";r=0;t=55")), [Some(55), None]);
    }

    #[test]
    fn an_origin_is_scheme_host_and_port() {
        let of = |text| origin(&web_address(text).unwrap());
        assert_eq!(of("https://hub.test"), of("https://HUB.test:443/a"));
        for other in ["http://hub.test:443", "https://hub.test:8443", "https://cdn.hub.test", "https://hub.test@a.test"]
        {
            assert_ne!(of("https://hub.test"), of(other), "{other}");
        }
    }
}
