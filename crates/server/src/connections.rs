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

/// How long replies may go on after the signal to stop, and then how long they have to say that they were cut short.
/// Together they are within the ten seconds that Docker allows.
const GRACE: Duration = Duration::from_secs(4);

pub async fn serve(listener: std::net::TcpListener, state: Arc<State>) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (mut listener, mut stop) = (TcpListener::from_std(listener)?, pin!(stop_signal()?));
    let (router, connections) = (TowerToHyperService::new(routes::router(state.clone())), GracefulShutdown::new());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(state.config.timeout);
    tracing::info!(url = format!("http://{}", listener.local_addr()?), "listening");
    loop {
        let (stream, _) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            () = &mut stop => break,
        };
        // Each token should leave at once. A connection that refuses still works.
        stream.set_nodelay(true).ok();
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(state.config.timeout));
        tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), router.clone())));
    }

    tracing::info!("stopping");
    drop(listener);
    let mut ended = pin!(connections.shutdown());
    if timeout(GRACE, &mut ended).await.is_err() {
        state.models.loaded().iter().for_each(|model| model.service.stop());
        timeout(GRACE, ended).await.ok();
    }
    Ok(())
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
