//! Moves an LLM's KV cache between processes.
//!
//! A [`Transceiver`] owns a cache in host memory, and hands it out as [`Block`]s. A send
//! or a receive takes its blocks, and gives them back with the outcome. So no code can
//! touch a block that kvferry is using, even if it leaks the [`Session`]. For a cache on a
//! GPU, see [`Transceiver::open_cuda`].
//!
//! ```
//! use kvferry::{Layout, Request, Transceiver};
//!
//! let axes = [("kv", 2), ("token", 16), ("head", 8), ("dim", 128)];
//! let layout = Layout::new(4, 64, &axes, "bfloat16", 2);
//! let prefill = Transceiver::open(&layout, &[])?;
//! let decode = Transceiver::open(&layout, &[])?;
//!
//! let mut computed = prefill.allocate(1)?;
//! computed[0].fill(7);
//! let request = Request::new("req-17", 16);
//! let send = prefill.send(&request, computed, b"first token")?;
//! let receive = decode.receive(&request, &[prefill.address()], decode.allocate(1)?)?;
//!
//! let (outcome, landed) = receive.wait();
//! assert_eq!(outcome?.aux, b"first token");
//! assert!(landed[0].iter().all(|&byte| byte == 7));
//! send.wait().0?;
//! # Ok::<(), kvferry::Error>(())
//! ```
//!
//! Blocks are out of reach while their session runs:
//!
//! ```compile_fail,E0382
//! # fn race(node: kvferry::Transceiver, mut blocks: Vec<kvferry::Block>) {
//! let send = node.send(&kvferry::Request::new("req-17", 16), blocks, b"");
//! blocks[0].fill(0);
//! # }
//! ```

mod agent;
mod backend;
mod cache;
mod cuda;
mod error;
mod offer;
mod session;
mod sys;
mod transceiver;

pub use agent::{Access, Agent, Peer, Scope, Span};
pub use backend::{Backend, backends};
pub use cache::{Block, Host, Interleave, Layout};
pub use cuda::{Cuda, Ready};
pub use error::{Code, Error};
pub use offer::Offer;
pub use session::{Delivery, GroupDelivery, Session, Timings};
pub use transceiver::{Request, Transceiver};
