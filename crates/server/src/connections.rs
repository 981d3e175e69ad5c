//! Accepts connections, bounds how long a slow client can hold one, and stops cleanly.

use std::sync::Arc;
use std::time::Duration;
use std::{io, pin::pin};

use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutStream;

use crate::{State, routes};

/// How long replies may go on after Ctrl-C, and how long any have to say that they were cut short.
const GRACE: Duration = Duration::from_secs(4);

pub async fn serve(listener: std::net::TcpListener, state: Arc<State>) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (mut listener, mut stop) = (TcpListener::from_std(listener)?, Signals::new()?);
    let (router, connections) = (TowerToHyperService::new(routes::router(state.clone())), GracefulShutdown::new());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(state.config.timeout);
    tracing::info!(url = format!("http://{}", listener.local_addr()?), "listening");
    let patience = loop {
        let (stream, _) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            is_urgent = stop.next() => break if is_urgent { GRACE } else { state.config.drain },
        };
        // Each token should leave at once. A connection that refuses still works.
        stream.set_nodelay(true).ok();
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(state.config.timeout));
        tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), router.clone())));
    };

    tracing::info!("stopping");
    drop(listener);
    let mut ended = pin!(connections.shutdown());
    tokio::select! {
        () = &mut ended => return Ok(()),
        _ = timeout(patience, stop.next()) => {}
    }
    state.models.loaded().iter().for_each(|model| model.service.stop());
    timeout(GRACE, ended).await.ok();
    Ok(())
}

struct Signals {
    #[cfg(unix)]
    both: [tokio::signal::unix::Signal; 2],
    #[cfg(windows)]
    interrupt: tokio::signal::windows::CtrlC,
}

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self { both: [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?] })
    }

    /// Returns whether it was Ctrl-C.
    async fn next(&mut self) -> bool {
        let [terminate, interrupt] = &mut self.both;
        tokio::select! {
            _ = terminate.recv() => false,
            _ = interrupt.recv() => true,
        }
    }
}

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        Ok(Self { interrupt: tokio::signal::windows::ctrl_c()? })
    }

    async fn next(&mut self) -> bool {
        self.interrupt.recv().await;
        true
    }
}
