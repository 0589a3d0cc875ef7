//! Connections: their timeouts, and how they end when the service stops.

use std::pin::pin;
use std::sync::atomic::Ordering;

use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

use super::Service;

impl Service {
    /// Serves until `stop`, then turns readiness off and drains.
    pub async fn listen(&self, mut listener: TcpListener, stop: impl Future<Output = ()>) {
        let options = self.options();
        let router = self.router();
        let connections = GracefulShutdown::new();
        let mut http = http1::Builder::new();
        // This timer also runs while a connection is idle between requests.
        http.timer(TokioTimer::new()).header_read_timeout(options.client_timeout);
        let mut closing = pin!(async {
            stop.await;
            self.0.is_draining.store(true, Ordering::Relaxed);
            tracing::info!("no longer ready; finishing the open requests");
            sleep(options.drain_delay).await;
        });
        loop {
            let (stream, _) = tokio::select! {
                () = &mut closing => break,
                accepted = Listener::accept(&mut listener) => accepted,
            };
            stream.set_nodelay(true).ok();
            let mut stream = TimeoutWriter::new(stream);
            stream.set_timeout(Some(options.client_timeout));
            let service = TowerToHyperService::new(router.clone());
            tokio::spawn(
                connections.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), service)),
            );
        }
        drop(listener);
        if timeout(options.drain_timeout, connections.shutdown()).await.is_err() {
            tracing::warn!("stopping with requests still open, since --drain-timeout has passed");
        }
    }
}
