//! `rhetor serve`

use std::time::Instant;

use anyhow::{Context, Result};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;

use super::options::EngineOptions;
use crate::server::Service;

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Serve {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 takes any free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    #[command(flatten)]
    engine: EngineOptions,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(self.serve());
        // A signal need not wait for a download to finish.
        runtime.shutdown_background();
        result
    }

    async fn serve(self) -> Result<()> {
        let Self { host, port, engine } = self;
        let listener = TcpListener::bind((host.as_str(), port))
            .await
            .with_context(|| format!("cannot listen on {host}:{port}"))?;
        let (address, service, started) =
            (listener.local_addr()?, Service::default(), Instant::now());
        tracing::info!("loading the models; http://{address} answers 503 until they are ready");
        let loading = async {
            service.set_ready(tokio::task::spawn_blocking(move || engine.start()).await??);
            tracing::info!("ready in {:.1} s at http://{address}", started.elapsed().as_secs_f32());
            std::future::pending().await
        };
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::select! {
            failure = loading => failure,
            served = axum::serve(listener, service.router()).with_graceful_shutdown(stop_signal()?) => Ok(served?),
        }
    }
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("finishing the open requests");
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
