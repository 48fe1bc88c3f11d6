use lock_core::{LockError, LockRequest};
use lock_harness::within;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

/// A task that runs under a lock until the test lets it finish.
pub struct Body {
    task: JoinHandle<Result<(), LockError>>,
    finish: oneshot::Sender<()>,
}

impl Body {
    /// Starts the task and waits until it has entered.
    pub async fn enter(request: LockRequest) -> Self {
        let (enter, entered) = oneshot::channel();
        let (finish, finished) = oneshot::channel();
        let task = tokio::spawn(request.run(async move |_| {
            let _ = enter.send(());
            let _ = finished.await;
        }));
        if within("the body enters", entered).await.is_err() {
            panic!("the body did not enter: {:?}", task.await);
        }
        Self { task, finish }
    }

    /// Whether the body has not been dropped.
    pub fn is_running(&self) -> bool {
        !self.finish.is_closed()
    }

    /// Lets the body end, and returns the call's result.
    pub async fn finish(self) -> Result<(), LockError> {
        drop(self.finish);
        within("the call returns", self.task).await.unwrap()
    }

    /// Waits for the call to return although the body never ends.
    pub async fn stopped(self) -> Result<(), LockError> {
        within("the body is stopped", self.task).await.unwrap()
    }

    /// Aborts the task and waits until it is gone.
    pub async fn abort(self) {
        self.task.abort();
        assert!(self.task.await.unwrap_err().is_cancelled());
    }
}
