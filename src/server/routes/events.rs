//! Server-sent events, for work that has something to say before it ends.

use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::channel::mpsc;
use futures::{StreamExt, stream};
use serde::Serialize;

#[derive(Clone)]
pub struct Events(mpsc::UnboundedSender<Result<Event, axum::Error>>);

pub struct Outlet(mpsc::UnboundedReceiver<Result<Event, axum::Error>>);

pub fn channel() -> (Events, Outlet) {
    let (sender, receiver) = mpsc::unbounded();
    (Events(sender), Outlet(receiver))
}

impl Events {
    pub fn send(&self, name: Option<&str>, data: impl Serialize) {
        let event = name.into_iter().fold(Event::default(), Event::event);
        self.0.unbounded_send(event.json_data(data)).ok();
    }

    /// Sends `last` as it is, and nothing after it.
    pub fn close(&self, last: Option<&str>) {
        if let Some(data) = last {
            self.0.unbounded_send(Ok(Event::default().data(data))).ok();
        }
        self.0.close_channel();
    }
}

impl Outlet {
    /// The response owns `work`, so a caller who leaves cancels it.
    pub async fn respond(self, work: impl Future<Output = ()> + Send + 'static) -> Response {
        let mut events = Box::pin(
            stream::select(self.0, stream::once(work).filter_map(async |()| None)).peekable(),
        );
        // Proxies written in Go, Traefik among them, can cut a response whose head overtakes their
        // last read of the request. So the head waits a little for the first event.
        tokio::time::timeout(Duration::from_secs(1), events.as_mut().peek()).await.ok();
        // nginx buffers a response unless it is told not to.
        ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default()))
            .into_response()
    }
}
