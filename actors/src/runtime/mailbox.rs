//! The only way to send an actor a message.
//!
//! Invariant: a mailbox never holds more than its capacity, and messages arrive in the order in
//! which they were posted. actix's own bound holds only while each sender has one `send`
//! outstanding, so here a message needs a place first, and gives it back when it is opened.

use std::sync::{Arc, Weak};

use actix::{Actor, Addr, Context, Handler, Message};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A message, with its place in the mailbox.
pub(crate) struct Letter<M> {
    message: M,
    _place: OwnedSemaphorePermit,
}

impl<M> Letter<M> {
    pub fn open(self) -> M {
        self.message
    }
}

impl<M> Message for Letter<M> {
    type Result = ();
}

pub(crate) struct Mailbox<A: Actor> {
    address: Addr<A>,
    places: Arc<Semaphore>,
}

/// A place in a mailbox, held before the message is ready.
pub(crate) struct Place<'a, A: Actor> {
    address: &'a Addr<A>,
    permit: OwnedSemaphorePermit,
}

impl<A: Actor<Context = Context<A>>> Mailbox<A> {
    pub(super) fn new(address: Addr<A>, capacity: usize) -> Self {
        Self { address, places: Arc::new(Semaphore::new(capacity)) }
    }

    pub(super) fn places(&self) -> Weak<Semaphore> {
        Arc::downgrade(&self.places)
    }

    /// Waits for room. Cancelling this loses nothing.
    pub async fn place(&self) -> Place<'_, A> {
        let permit = self.places.clone().acquire_owned().await;
        Place { address: &self.address, permit: permit.expect("nothing closes the semaphore") }
    }

    /// A message to an actor that has ended is dropped; its crew is being torn down by then.
    pub async fn send<M: Send + 'static>(&self, message: M)
    where
        A: Handler<Letter<M>>,
    {
        self.place().await.post(message);
    }
}

impl<A: Actor<Context = Context<A>>> Place<'_, A> {
    pub fn post<M: Send + 'static>(self, message: M)
    where
        A: Handler<Letter<M>>,
    {
        #[expect(clippy::disallowed_methods, reason = "the place is the bound")]
        self.address.do_send(Letter { message, _place: self.permit });
    }
}

impl<A: Actor> Clone for Mailbox<A> {
    fn clone(&self) -> Self {
        Self { address: self.address.clone(), places: self.places.clone() }
    }
}
