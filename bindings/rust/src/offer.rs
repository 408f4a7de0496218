use std::time::Duration;

use crate::error::{check, seconds};
use crate::{Block, Delivery, Error, Host, Session, sys};

/// Blocks that any number of ranks may pull. It owns them until it is withdrawn.
#[derive(Debug)]
#[must_use = "dropping an offer ends it"]
pub struct Offer<M = Host>(pub(crate) Session<M>);

impl<M> Offer<M> {
    /// Moves the end of the lease to `lease` from now, unless it is later already.
    pub fn renew(&self, lease: Duration) -> Result<(), Error> {
        // SAFETY: the op is ours.
        unsafe { check(sys::kvf_op_extend(self.0.op, seconds(Some(lease)))) }
    }

    /// Waits up to `limit`, and says whether the offer has ended by itself.
    pub fn is_done_within(&self, limit: Duration) -> bool {
        self.0.is_done_within(limit)
    }

    /// Ends it, fails the pulls under way, and gives the blocks back. This waits only for
    /// local copies. The outcome is a success, unless the offer had ended already.
    pub fn withdraw(self) -> (Result<Delivery, Error>, Vec<Block<M>>) {
        // SAFETY: the op is ours. Only a forked child is refused, as `wait` then reports.
        unsafe { sys::kvf_error_free(sys::kvf_offer_withdraw(self.0.op)) }
        self.0.wait()
    }
}
