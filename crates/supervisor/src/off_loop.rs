//! Work that would block the supervisor's one thread.

use cofferdam_diagnostic::log;

/// The work starts at once, and goes on if the result is dropped.
pub(crate) fn off_loop<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
    work: W,
) -> impl Future<Output = T> + Send + use<T, W> {
    let task = tokio::task::spawn_blocking(log::carried(work));
    async move {
        match task.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The loop is shutting down, and is about to drop this future.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

/// Runs `work` at a low priority, so that the engine, which the user waits for, gets a core first.
pub(crate) fn giving_way<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // On a thread of its own, since a priority cannot be raised again. Only on Linux is it a thread's.
    let thread = log::spawn(|| {
        if cfg!(target_os = "linux") {
            log::OrLog::or_log(rustix::process::nice(8), "give way to the engine");
        }
        work()
    });
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
