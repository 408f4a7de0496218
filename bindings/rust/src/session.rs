use std::time::Duration;
use std::{mem, ptr, slice};

use crate::error::{c_string, check, text};
use crate::{Block, Code, Error, Host, sys};

/// What a successful transfer reports.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Delivery {
    /// The payload that landed.
    pub bytes: u64,
    /// On the receiving side, what the sender attached.
    pub aux: Vec<u8>,
    /// Such as "ucx/tcp".
    pub transport: String,
    /// Where the time went.
    pub timings: Timings,
    /// Every one of `bytes` crossed encrypted.
    pub encrypted: bool,
    /// What `bytes` took on the wire, once converted and compressed.
    pub wire_bytes: u64,
}

/// How a send ended for one receiving group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GroupDelivery {
    /// The group's `instance` option.
    pub instance: String,
    /// The address of its lowest rank that was heard from.
    pub peer: String,
    /// 0 if none of them asked.
    pub ranks: u32,
    /// The bytes that it got, or why it failed.
    pub outcome: Result<u64, Error>,
}

/// Time by stage: see docs/operating.md. Stages overlap, so they need not add up to the total.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Timings {
    pub total: Duration,
    pub peer_wait: Duration,
    pub admission: Duration,
    pub planning: Duration,
    pub gather: Duration,
    pub wire: Duration,
    pub scatter: Duration,
}

impl Timings {
    fn from_seconds(seconds: [f64; 7]) -> Self {
        let [total, peer_wait, admission, planning, gather, wire, scatter] =
            seconds.map(|spent| Duration::try_from_secs_f64(spent).unwrap_or_default());
        Self { total, peer_wait, admission, planning, gather, wire, scatter }
    }
}

/// A send or a receive, which owns its blocks until it has an outcome. An agent's work has none.
#[derive(Debug)]
#[must_use = "dropping a session cancels it"]
pub struct Session<M = Host> {
    pub(crate) op: u64,
    pub(crate) blocks: Vec<Block<M>>,
}

impl<M> Session<M> {
    /// Waits for the outcome, and gives the blocks back.
    pub fn wait(mut self) -> (Result<Delivery, Error>, Vec<Block<M>>) {
        let outcome = self.outcome(-1.0).expect("a wait with no limit ends with an outcome");
        (outcome, mem::take(&mut self.blocks))
    }

    /// Waits up to `limit` for the outcome, and says whether `wait` would return at once.
    pub fn is_done_within(&self, limit: Duration) -> bool {
        self.outcome(limit.as_secs_f64()).is_some()
    }

    /// Asks the session to stop. The outcome follows shortly, and may be a success.
    pub fn cancel(&self, reason: &str) -> Result<(), Error> {
        let reason = c_string(reason)?;
        // SAFETY: the reason outlives the call.
        unsafe { check(sys::kvf_op_cancel(self.op, reason.as_ptr())) }
    }

    /// For a send: waits until it has ended, and says how for each receiving group.
    pub fn deliveries(&self) -> Result<Vec<GroupDelivery>, Error> {
        self.outcome(-1.0);
        let mut count = 0;
        // SAFETY: zero is valid for every member, and the strings live as long as the op.
        unsafe {
            check(sys::kvf_send_deliveries(self.op, ptr::null_mut(), 0, &mut count))?;
            let blank = sys::Delivery { size: size_of::<sys::Delivery>(), ..mem::zeroed() };
            let mut raw = vec![blank; count];
            check(sys::kvf_send_deliveries(self.op, raw.as_mut_ptr(), raw.len(), &mut count))?;
            let convert = |one: sys::Delivery| GroupDelivery {
                instance: text(one.instance),
                peer: text(one.peer),
                ranks: one.ranks,
                outcome: match one.code {
                    0 => Ok(one.bytes),
                    code => Err(Error {
                        code: Code(code),
                        message: text(one.message),
                        retryable: one.retryable != 0,
                    }),
                },
            };
            Ok(raw.into_iter().map(convert).collect())
        }
    }

    fn outcome(&self, wait: f64) -> Option<Result<Delivery, Error>> {
        // SAFETY: zero is valid for every member.
        let mut raw = sys::Outcome { size: size_of::<sys::Outcome>(), ..unsafe { mem::zeroed() } };
        // SAFETY: what `raw` points at lives until the op is released, which `&self` prevents.
        unsafe {
            // Only a forked child is refused, and nothing touches its copy of the blocks.
            if let Err(error) = check(sys::kvf_op_wait(self.op, wait, &mut raw)) {
                return Some(Err(error));
            }
            (raw.done != 0).then(|| {
                if raw.code != 0 {
                    let (code, retryable) = (Code(raw.code), raw.retryable != 0);
                    return Err(Error { code, message: text(raw.message), retryable });
                }
                let aux = if raw.aux.length == 0 { ptr::dangling() } else { raw.aux.data };
                Ok(Delivery {
                    bytes: raw.bytes,
                    aux: slice::from_raw_parts(aux, raw.aux.length).to_vec(),
                    transport: text(raw.transport),
                    timings: Timings::from_seconds(raw.seconds),
                    encrypted: raw.encrypted != 0,
                    wire_bytes: raw.wire_bytes,
                })
            })
        }
    }
}

impl<M> Drop for Session<M> {
    fn drop(&mut self) {
        // SAFETY: the op is ours. This waits for its copies, before the blocks are freed.
        unsafe { sys::kvf_error_free(sys::kvf_op_release(self.op)) }
    }
}
