use std::slice;
use std::sync::atomic::AtomicU8;
use std::time::Duration;

use crate::error::{check, seconds, with_settings};
use crate::{Code, Error, Session, sys};

/// Bytes of one write or read, by their offsets in the memory that they leave and enter.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Span {
    pub source: u64,
    pub destination: u64,
    pub length: u64,
}

/// What peers may do with an agent's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Access {
    Write = 1,
    Read = 2,
    ReadWrite = 3,
}

/// The layer below transceivers: memory that peers write or read by offset, and an inbox.
/// Dropping it cancels its work.
pub struct Agent {
    handle: u64,
    region: u64,
    token: [u8; 16],
    memory: Box<[AtomicU8]>,
}

impl Agent {
    /// Allocates `length` zeroed bytes, for peers to write. For `options`, see docs/options.md.
    pub fn open(length: usize, options: &[(&str, &str)]) -> Result<Self, Error> {
        Self::open_for(Access::Write, length, options)
    }

    /// The same, where `access` says what peers may do.
    pub fn open_for(
        access: Access,
        length: usize,
        options: &[(&str, &str)],
    ) -> Result<Self, Error> {
        let mut memory = Vec::new();
        memory
            .try_reserve_exact(length)
            .map_err(|error| Error::new(Code::RESOURCE_EXHAUSTED, error.to_string()))?;
        memory.resize_with(length, AtomicU8::default);
        let mut agent = Self { handle: 0, region: 0, token: [0; 16], memory: memory.into() };
        let (data, length) = (agent.memory.as_ptr().cast(), length as u64);
        // SAFETY: the memory outlives the handle, and the rest outlives the calls.
        with_settings(options, |settings| unsafe {
            check(sys::kvf_agent_open(settings.as_ptr(), settings.len(), &mut agent.handle))?;
            let (handle, host) = (agent.handle, sys::Memory::default());
            check(sys::kvf_region_register(handle, data, length, host, &mut agent.region))?;
            let (whole, now) = ([agent.region, 0, length], sys::Ready::default());
            let token = &mut agent.token;
            check(sys::kvf_grant_open_for(handle, access as u32, &whole, 1, now, &mut 0, token))
        })?;
        Ok(agent)
    }

    /// Its bytes, which any peer that has the invitation may access.
    pub fn memory(&self) -> &[AtomicU8] {
        &self.memory
    }

    /// What a peer needs for `add_peer`: the grant's token, the region's id and the agent's info.
    pub fn invitation(&self) -> Result<Vec<u8>, Error> {
        let mut info = sys::Bytes::of(&[]);
        // SAFETY: the info lives as long as the handle.
        let info = unsafe {
            check(sys::kvf_agent_info(self.handle, &mut info))?;
            slice::from_raw_parts(info.data, info.length)
        };
        Ok([&self.token[..], &self.region.to_le_bytes(), info].concat())
    }

    /// Makes the agent that gave `invitation` a target, without contacting it.
    pub fn add_peer(&self, invitation: &[u8]) -> Result<Peer<'_>, Error> {
        let short = || Error::new(Code::INVALID_ARGUMENT, "the invitation is cut short");
        let (&token, rest) = invitation.split_first_chunk().ok_or_else(short)?;
        let (&region, info) = rest.split_first_chunk().ok_or_else(short)?;
        let mut handle = 0;
        // SAFETY: the info outlives the call.
        unsafe { check(sys::kvf_peer_add(self.handle, sys::Bytes::of(info), &mut handle)) }?;
        Ok(Peer { agent: self, handle, token, region: u64::from_le_bytes(region) })
    }

    /// Admits the writes that carry `number`, which names one attempt, until it is fenced.
    pub fn scope(&self, number: u64) -> Result<Scope, Error> {
        let mut handle = 0;
        // SAFETY: the agent's handle is ours.
        unsafe { check(sys::kvf_scope_open(self.handle, number, &mut handle)) }?;
        Ok(Scope { handle })
    }

    /// Succeeds with the oldest unclaimed message from [`Peer::notify`], as its `aux`.
    pub fn expect(&self, timeout: Option<Duration>) -> Result<Session, Error> {
        // SAFETY: the handle is ours.
        start(|op| unsafe { sys::kvf_agent_expect(self.handle, seconds(timeout), op) })
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, or 0. On return the library has let go of the memory.
        unsafe { sys::kvf_error_free(sys::kvf_agent_close(self.handle)) }
    }
}

/// An agent to write to or read from. Dropping it cancels the work begun through it.
pub struct Peer<'a> {
    agent: &'a Agent,
    handle: u64,
    token: [u8; 16],
    region: u64,
}

impl Peer<'_> {
    /// Starts a write. Unless `scope` is 0, it lands only while the peer has that scope open.
    pub fn write(
        &self,
        spans: &[Span],
        scope: u64,
        timeout: Option<Duration>,
    ) -> Result<Session, Error> {
        let (source, destination) = lists(spans, self.agent.region, self.region);
        let args = sys::WriteArgs {
            size: size_of::<sys::WriteArgs>(),
            token: self.token,
            source: sys::List::of(&source),
            destination: sys::List::of(&destination),
            label_notice_and_ready: [0; 6],
            timeout: seconds(timeout),
            pace_and_prepared_lists: [0; 8],
            scope,
        };
        // SAFETY: the lists outlive the call, and the library checks them against the region.
        start(|op| unsafe { sys::kvf_write(self.handle, &args, op) })
    }

    /// Starts a read from the peer's memory, which it must have opened for [`Access::Read`].
    pub fn read(&self, spans: &[Span], timeout: Option<Duration>) -> Result<Session, Error> {
        let (source, destination) = lists(spans, self.region, self.agent.region);
        let args = sys::ReadArgs {
            size: size_of::<sys::ReadArgs>(),
            token: self.token,
            source: sys::List::of(&source),
            destination: sys::List::of(&destination),
            label_and_ready: [0; 4],
            timeout: seconds(timeout),
        };
        // SAFETY: as in `write`.
        start(|op| unsafe { sys::kvf_read(self.handle, &args, op) })
    }

    /// Sends 1 byte to 1 MiB for the peer's [`Agent::expect`].
    pub fn notify(&self, message: &[u8], timeout: Option<Duration>) -> Result<Session, Error> {
        let message = sys::Bytes::of(message);
        // SAFETY: the message outlives the call.
        start(|op| unsafe { sys::kvf_peer_notify(self.handle, message, seconds(timeout), op) })
    }
}

impl Drop for Peer<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { sys::kvf_error_free(sys::kvf_peer_release(self.handle)) }
    }
}

/// Writes that can be called off together.
#[derive(Debug)]
#[must_use = "dropping a scope fences it"]
pub struct Scope {
    handle: u64,
}

impl Scope {
    /// On return nothing of its writes can land. This waits only for local copies.
    pub fn fence(self) {}
}

impl Drop for Scope {
    fn drop(&mut self) {
        // SAFETY: the handle is ours. If it went with its agent, nothing can land either.
        unsafe { sys::kvf_error_free(sys::kvf_scope_fence(self.handle)) }
    }
}

fn lists(spans: &[Span], from: u64, to: u64) -> (Vec<sys::Span>, Vec<sys::Span>) {
    spans.iter().map(|it| ([from, it.source, it.length], [to, it.destination, it.length])).unzip()
}

fn start(call: impl FnOnce(&mut u64) -> sys::RawError) -> Result<Session, Error> {
    let mut op = 0;
    // SAFETY: each caller passes on what the library returned.
    unsafe { check(call(&mut op)) }?;
    Ok(Session { op, blocks: Vec::new() })
}
