//! `rhetor serve`

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;

use super::options::EngineOptions;
use crate::server::{Options, Service};

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Serve {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 takes any free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Send each request's span to this OTLP/HTTP collector, such as http://collector:4318
    #[arg(long, value_name = "URL")]
    pub otlp_endpoint: Option<String>,
    #[command(flatten)]
    service: Options,
    #[command(flatten)]
    engine: EngineOptions,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        // A key that came out empty, as from an unset variable, must not open the service.
        ensure!(
            self.service.api_keys.iter().all(|key| !key.trim().is_empty()),
            "--api-keys has an empty key"
        );
        // A panic's message may quote the text that it was working on.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(
                "panicked at {}",
                panic.location().map(ToString::to_string).unwrap_or_default()
            );
        }));
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(self.serve());
        // A signal need not wait for a download to finish.
        runtime.shutdown_background();
        result
    }

    async fn serve(self) -> Result<()> {
        let Self { host, port, service, engine, .. } = self;
        let stop = stop_signal()?;
        let prefix = service.path_prefix.clone();
        let listener = TcpListener::bind((host.as_str(), port))
            .await
            .with_context(|| format!("cannot listen on {host}:{port}"))?;
        let address = format!("{}{prefix}", listener.local_addr()?);
        let service = Service::new(service);
        let started = Instant::now();
        tracing::info!("loading the models; http://{address} answers 503 until they are ready");
        let loading = async {
            let engine = tokio::task::spawn_blocking(move || engine.builder().build()).await??;
            engine.warm_up().await?;
            service.set_ready(engine);
            tracing::info!("ready in {:.1} s at http://{address}", started.elapsed().as_secs_f32());
            std::future::pending().await
        };
        tokio::select! {
            failure = loading => failure,
            () = service.listen(listener, stop) => Ok(()),
        }
    }
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
