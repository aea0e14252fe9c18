//! What belongs to the whole process: arguments, logging, signals and the exit status.

use std::process::ExitCode;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::cli::{self, Flags, Variables};
use crate::error::OperatorError;
use crate::parts::Parts;
use crate::{commands, connect, serve, telemetry};

pub(crate) fn main(mut operator: Parts) -> ExitCode {
    let mut flags = cli::read(
        &operator.name,
        &mut operator.flags,
        std::env::args_os().skip(1),
        Variables::Read,
    )
    .unwrap_or_else(|error| error.exit());

    // If one of the author's crates brings a second provider, rustls will not choose by itself.
    #[allow(deprecated, reason = "ring is kube's provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    if let Some(command) = flags.command.take() {
        return commands::main(command, operator, flags);
    }
    let _telemetry = telemetry::install(&operator.name, &flags, &mut operator.registry);
    raise_descriptor_limit();
    match run(operator, flags) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// Without HTTP/2, each watch needs a connection. The usual soft limit of 1,024 is only there for old programs.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let raised = Rlimit {
        current: limit.maximum,
        ..limit
    };
    if let Err(error) = setrlimit(Resource::Nofile, raised) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}

fn run(operator: Parts, flags: Flags) -> Result<(), OperatorError> {
    // A second thread keeps probes and the Lease going while one pass blocks. More than four only cost memory.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        builder.worker_threads(threads);
    }
    let runtime = builder.enable_all().build().map_err(OperatorError::new)?;
    let result = runtime.block_on(async {
        let shutdown = signals().map_err(OperatorError::new)?;
        let name = operator.name.clone();
        serve::run(operator, flags, connect::client(&name), async { drop(shutdown.await) }).await
    });
    // A pass that blocks its thread must not block the exit.
    runtime.shutdown_timeout(Duration::from_millis(200));
    result
}

/// Completes on the first SIGTERM or SIGINT, and ends the process on the second.
fn signals() -> std::io::Result<oneshot::Receiver<()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (sender, receiver) = oneshot::channel();
    tokio::spawn(async move {
        let mut next = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        next().await;
        tracing::info!("shutting down; a second signal ends the process at once");
        let _ = sender.send(());
        next().await;
        tracing::warn!("ending at once");
        // The log is written by another thread.
        tokio::time::sleep(Duration::from_millis(50)).await;
        std::process::exit(1);
    });
    Ok(receiver)
}

#[cfg(feature = "allocator")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
