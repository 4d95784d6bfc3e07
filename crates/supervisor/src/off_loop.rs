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
