//! Work off the drawing thread. Nothing here repaints the window until it has something new.

use std::sync::{Arc, OnceLock};

use eframe::egui::Context;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

#[derive(Clone)]
pub struct Background {
    runtime: tokio::runtime::Handle,
    context: Arc<OnceLock<Context>>,
    /// Dropping the last one stops the runtime's thread, without waiting for it.
    _running: Arc<oneshot::Sender<()>>,
}

/// Dropping it cancels the work.
pub struct Work<T> {
    receiver: oneshot::Receiver<Result<T, String>>,
    result: Option<Result<T, String>>,
    task: Option<AbortHandle>,
}

impl Background {
    pub fn new() -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, (running, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(Self { runtime: handle, context: Arc::default(), _running: running.into() })
    }

    pub fn attach(&self, context: &Context) {
        self.context.get_or_init(|| context.clone());
    }

    pub fn context(&self) -> Option<&Context> {
        self.context.get()
    }

    pub fn repaint(&self) {
        self.context().into_iter().for_each(Context::request_repaint);
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = anyhow::Result<T>> + Send + 'static,
    ) -> Work<T> {
        let ((sender, receiver), background) = (oneshot::channel(), self.clone());
        let task = self.runtime.spawn(async move {
            let _ = sender.send(work.await.map_err(|error| format!("{error:#}")));
            background.repaint();
        });
        Work { receiver, result: None, task: Some(task.abort_handle()) }
    }

    pub fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
    ) -> Work<T> {
        self.spawn(async { tokio::task::spawn_blocking(work).await? })
    }
}

impl<T> Work<T> {
    /// For what a person has asked for, which goes on when they look elsewhere.
    pub fn detached(mut self) -> Self {
        self.task = None;
        self
    }

    pub fn result(&mut self) -> Option<&mut Result<T, String>> {
        if self.result.is_none() {
            self.result = match self.receiver.try_recv() {
                Err(oneshot::error::TryRecvError::Closed) => Some(Err("the work broke off".into())),
                received => received.ok(),
            };
        }
        self.result.as_mut()
    }

    pub fn value(&mut self) -> Option<&mut T> {
        self.result()?.as_mut().ok()
    }
}

impl<T> Drop for Work<T> {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

/// Empties `slot` once its work is done.
pub fn finished<T>(slot: &mut Option<Work<T>>) -> Option<Result<T, String>> {
    slot.take_if(|work| work.result().is_some())?.result.take()
}
