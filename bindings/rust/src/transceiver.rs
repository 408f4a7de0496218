use std::ffi::{CString, c_char};
use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use crate::cache::{Pool, Storage};
use crate::error::{c_string, check, seconds, text, with_settings};
use crate::{Block, Code, Error, Host, Interleave, Layout, Offer, Ready, Session, sys};

/// One attempt to move one request's cache.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// Names the attempt, on both sides. For an offer or a pull, it is the key.
    pub id: &'a str,
    /// The request's length.
    pub tokens: u64,
    /// Earlier tokens do not move, because the receiver has them already.
    pub first_token: u64,
    /// For an offer, its lease. By default, the `timeout` option.
    pub timeout: Option<Duration>,
    /// For a receive: none, or each peer's [`Transceiver::incarnation`] as it began the send.
    /// If one has restarted, the receive then fails at once.
    pub incarnations: &'a [u64],
    /// When kvferry may first touch the blocks. By default that is at once on the host, and on
    /// a device after what is queued on its default stream.
    pub ready: Option<Ready>,
    /// For a send: how many groups of ranks receive it. See [`Session::deliveries`].
    pub receivers: u64,
}

impl<'a> Request<'a> {
    /// A request for all of its tokens.
    pub fn new(id: &'a str, tokens: u64) -> Self {
        Self {
            id,
            tokens,
            first_token: 0,
            timeout: None,
            incarnations: &[],
            ready: None,
            receivers: 1,
        }
    }

    fn blocks(&self, ids: &[i64]) -> sys::Blocks {
        sys::Blocks {
            size: size_of::<sys::Blocks>(),
            ids: ids.as_ptr(),
            count: ids.len(),
            first_token: self.first_token,
        }
    }
}

/// One rank and its cache. Dropping it cancels its sessions.
pub struct Transceiver<M = Host> {
    handle: u64,
    address: String,
    incarnation: u64,
    pool: Arc<Pool>,
    memory: PhantomData<M>,
}

impl Transceiver {
    /// Allocates a zeroed cache and starts to listen. For `options`, see docs/options.md.
    pub fn open(layout: &Layout, options: &[(&str, &str)]) -> Result<Self, Error> {
        Self::over(Pool::on_host(layout)?, layout, options)
    }
}

impl<M> Transceiver<M> {
    pub(crate) fn over(
        pool: Pool,
        layout: &Layout,
        options: &[(&str, &str)],
    ) -> Result<Self, Error> {
        let mut node = Self {
            handle: 0,
            address: String::new(),
            incarnation: 0,
            pool: Arc::new(pool),
            memory: PhantomData,
        };
        let mut address = ptr::null();
        with_settings(options, |options| {
            describe(layout, &node.pool, |cache| {
                // SAFETY: the pool outlives the handle, and the rest outlives the calls.
                unsafe {
                    let (count, handle) = (options.len(), &mut node.handle);
                    check(sys::kvf_transceiver_open(cache, options.as_ptr(), count, handle))?;
                    check(sys::kvf_transceiver_address(node.handle, &mut address))?;
                    node.address = text(address);
                    check(sys::kvf_transceiver_incarnation(node.handle, &mut node.incarnation))?;
                }
                Ok(())
            })
        })?;
        Ok(node)
    }

    /// "host:port", for the other side's `peers`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Tells this transceiver from an earlier or a later one at its address.
    pub fn incarnation(&self) -> u64 {
        self.incarnation
    }

    /// Refuses new sessions with [`Code::DRAINING`], for good, and waits up to `limit` for
    /// the live ones. Says whether a drop would now lose nothing. It cancels nothing.
    pub fn drain(&self, limit: Duration) -> Result<bool, Error> {
        let mut drained = 0;
        // SAFETY: the handle is ours.
        unsafe {
            check(sys::kvf_transceiver_drain(self.handle, limit.as_secs_f64(), &mut drained))
        }?;
        Ok(drained != 0)
    }

    /// The metrics of docs/operating.md, in Prometheus's text format.
    pub fn metrics(&self) -> Result<String, Error> {
        let mut raw = ptr::null_mut();
        // SAFETY: the text is ours once the call has succeeded, and is copied before it is freed.
        unsafe {
            check(sys::kvf_transceiver_metrics(self.handle, &mut raw))?;
            let metrics = text(raw);
            sys::kvf_text_free(raw);
            Ok(metrics)
        }
    }

    /// Takes `count` free blocks.
    pub fn allocate(&self, count: usize) -> Result<Vec<Block<M>>, Error> {
        self.pool.allocate(count)
    }

    /// Takes these blocks, for an engine that chooses its own. Each must be free.
    pub fn claim(&self, ids: &[u32]) -> Result<Vec<Block<M>>, Error> {
        ids.iter().map(|&id| self.pool.claim(id)).collect()
    }

    /// Sends `blocks`, with up to 1 MiB of `aux`. If the call is refused, they are freed.
    pub fn send(
        &self,
        request: &Request,
        blocks: Vec<Block<M>>,
        aux: &[u8],
    ) -> Result<Session<M>, Error> {
        let (id, ids) = (c_string(request.id)?, self.ids_of(&blocks)?);
        let list = request.blocks(&ids);
        let args = sys::SendArgs {
            size: size_of::<sys::SendArgs>(),
            id: id.as_ptr(),
            blocks: &list,
            group_count: 1,
            tokens: request.tokens,
            sliced: 0,
            aux: sys::Bytes::of(aux),
            ready: self.ready(request),
            timeout: seconds(request.timeout),
            pace: [0; 2],
            receivers: request.receivers,
        };
        let mut op = 0;
        // SAFETY: the arguments outlive the call, and the session owns the blocks they name.
        unsafe { check(sys::kvf_send(self.handle, &args, &mut op)) }?;
        Ok(Session { op, blocks })
    }

    /// Lets any number of ranks pull `blocks`, each with `aux`. If refused, it frees them.
    pub fn offer(
        &self,
        request: &Request,
        blocks: Vec<Block<M>>,
        aux: &[u8],
    ) -> Result<Offer<M>, Error> {
        let (key, ids) = (c_string(request.id)?, self.ids_of(&blocks)?);
        let list = request.blocks(&ids);
        let args = sys::OfferArgs {
            size: size_of::<sys::OfferArgs>(),
            key: key.as_ptr(),
            blocks: &list,
            group_count: 1,
            tokens: request.tokens,
            aux: sys::Bytes::of(aux),
            ready: self.ready(request),
            lease: seconds(request.timeout),
        };
        let mut op = 0;
        // SAFETY: as in `send`.
        unsafe { check(sys::kvf_offer(self.handle, &args, &mut op)) }?;
        Ok(Offer(Session { op, blocks }))
    }

    /// Asks every sending rank, in `peers`, to fill `blocks`. If refused, it frees them.
    pub fn receive(
        &self,
        request: &Request,
        peers: &[&str],
        blocks: Vec<Block<M>>,
    ) -> Result<Session<M>, Error> {
        self.ask(sys::kvf_receive, request, peers, blocks)
    }

    /// As `receive`, from what `peers` have on offer. It may take fewer tokens than that.
    pub fn pull(
        &self,
        request: &Request,
        peers: &[&str],
        blocks: Vec<Block<M>>,
    ) -> Result<Session<M>, Error> {
        self.ask(sys::kvf_pull, request, peers, blocks)
    }

    fn ask(
        &self,
        start: unsafe extern "C" fn(u64, &sys::ReceiveArgs, &mut u64) -> sys::RawError,
        request: &Request,
        peers: &[&str],
        blocks: Vec<Block<M>>,
    ) -> Result<Session<M>, Error> {
        let (id, ids) = (c_string(request.id)?, self.ids_of(&blocks)?);
        let list = request.blocks(&ids);
        let (_strings, peers) = addresses(peers)?;
        let incarnations = match request.incarnations.len() {
            0 => ptr::null(),
            count if count == peers.len() => request.incarnations.as_ptr(),
            count => {
                let message = format!("there are {count} incarnations for {} peers", peers.len());
                return Err(Error::new(Code::INVALID_ARGUMENT, message));
            }
        };
        let args = sys::ReceiveArgs {
            size: size_of::<sys::ReceiveArgs>(),
            id: id.as_ptr(),
            peers: peers.as_ptr(),
            peer_count: peers.len(),
            blocks: &list,
            group_count: 1,
            tokens: request.tokens,
            ready: self.ready(request),
            timeout: seconds(request.timeout),
            incarnations,
        };
        let mut op = 0;
        // SAFETY: as in `send`.
        unsafe { check(start(self.handle, &args, &mut op)) }?;
        Ok(Session { op, blocks })
    }

    /// Has `peers` keep `id` for `lease` more, while this rank is not ready to receive it.
    /// It does not wait for them.
    pub fn extend_remote_send(
        &self,
        id: &str,
        peers: &[&str],
        lease: Duration,
    ) -> Result<(), Error> {
        let (id, (_strings, peers)) = (c_string(id)?, addresses(peers)?);
        let (id, list, count) = (id.as_ptr(), peers.as_ptr(), peers.len());
        let seconds = lease.max(Duration::from_nanos(1)).as_secs_f64();
        // SAFETY: the arguments outlive the call.
        unsafe {
            check(sys::kvf_transceiver_extend_remote_send(self.handle, id, list, count, seconds))
        }
    }

    /// Tells `peers` that this rank will not receive `id`. It does not wait for them.
    pub fn cancel_remote_send(&self, id: &str, peers: &[&str], reason: &str) -> Result<(), Error> {
        let (id, (_strings, peers), why) = (c_string(id)?, addresses(peers)?, c_string(reason)?);
        let (id, list, count, why) = (id.as_ptr(), peers.as_ptr(), peers.len(), why.as_ptr());
        // SAFETY: the arguments outlive the call.
        unsafe { check(sys::kvf_transceiver_cancel_remote_send(self.handle, id, list, count, why)) }
    }

    fn ready(&self, request: &Request) -> sys::Ready {
        let default = match self.pool.storage {
            Storage::Host(..) => Ready::NOW,
            Storage::Cuda(..) => Ready::DEFAULT_STREAM,
        };
        request.ready.unwrap_or(default).0
    }

    fn ids_of(&self, blocks: &[Block<M>]) -> Result<Vec<i64>, Error> {
        blocks.iter().map(|block| self.pool.id_of(block)).collect()
    }
}

impl<M> Drop for Transceiver<M> {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, or 0. On return the library has let go of the pool.
        unsafe { sys::kvf_error_free(sys::kvf_transceiver_close(self.handle)) }
    }
}

/// The pointers are valid while the strings live.
fn addresses(peers: &[&str]) -> Result<(Vec<CString>, Vec<*const c_char>), Error> {
    let strings = peers.iter().map(|peer| c_string(peer)).collect::<Result<Vec<_>, _>>()?;
    let pointers = strings.iter().map(|peer| peer.as_ptr()).collect();
    Ok((strings, pointers))
}

/// Lends the library's description of `pool` to `open`.
fn describe(
    layout: &Layout,
    pool: &Pool,
    open: impl FnOnce(&sys::Cache) -> Result<(), Error>,
) -> Result<(), Error> {
    let (starts, block_stride) = pool.tensors();
    let each_layer = starts.len() as u32 / layout.layers;
    let mut names = String::from("block");
    let (mut extents, mut strides) = (vec![layout.blocks.into()], vec![block_stride as i64]);
    let mut stride = pool.tensor_bytes as i64;
    for &(name, extent) in layout.axes {
        // A second block axis would let one block's id name another's bytes.
        if name.contains("block") {
            return Err(Error::new(Code::INVALID_ARGUMENT, "the axes are those within a block"));
        }
        names = format!("{names} {name}");
        stride /= i64::from(extent);
        extents.push(extent.into());
        strides.push(stride);
    }
    let (names, element_type) = (c_string(&names)?, c_string(layout.element_type)?);
    let tensors: Vec<_> = (0..)
        .zip(starts)
        .map(|(index, data)| sys::Tensor {
            size: size_of::<sys::Tensor>(),
            data,
            layer: layout.first_layer.saturating_add(index / each_layer),
            axes: names.as_ptr(),
            axis_count: extents.len(),
            extents: extents.as_ptr(),
            strides: strides.as_ptr(),
        })
        .collect();
    let group = sys::Group {
        size: size_of::<sys::Group>(),
        name: ptr::null(),
        element_type: element_type.as_ptr(),
        element_size: layout.element_size,
        tensors: tensors.as_ptr(),
        tensor_count: tensors.len(),
        total_heads: layout.total_heads.unwrap_or(0),
        has_first_head: 0,
        first_head: 0,
        scales: layout.scales.as_ptr(),
        scale_count: layout.scales.len(),
        flags: (layout.interleave == Interleave::Replicated).into(),
    };
    let weights_digest = c_string(layout.weights_digest)?;
    open(&sys::Cache {
        size: size_of::<sys::Cache>(),
        groups: &group,
        group_count: 1,
        memory: match pool.storage {
            Storage::Host(..) => [0, 0],
            Storage::Cuda(device, _) => [1, device],
        },
        tp_rank: layout.tensor_parallel.0,
        tp_size: layout.tensor_parallel.1,
        pp_rank: layout.pipeline.0,
        pp_size: layout.pipeline.1,
        total_layers: 0,
        fingerprint: ptr::null(),
        convert: layout.convert.into(),
        weights_digest: weights_digest.as_ptr(),
        cp_rank: layout.context_parallel.0,
        cp_size: layout.context_parallel.1,
        cp_interleave: match layout.interleave {
            Interleave::Tokens(tokens) => tokens.into(),
            Interleave::Contiguous => u64::MAX,
            Interleave::Replicated => 1,
        },
    })
}
