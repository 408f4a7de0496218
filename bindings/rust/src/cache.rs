use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{alloc, fmt, slice};

use crate::{Code, Error};

/// One rank's cache: `blocks` blocks, each holding `layers` dense tensors of `axes`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layout<'a> {
    /// How many layers this rank holds.
    pub layers: u32,
    /// How many blocks there are to allocate.
    pub blocks: u32,
    /// The name and extent of each axis within a block and layer, outermost first.
    pub axes: &'a [(&'a str, u32)],
    /// Such as "bfloat16".
    pub element_type: &'a str,
    /// In bytes.
    pub element_size: u32,
    /// This rank's tensor-parallel position, and how many there are.
    pub tensor_parallel: (u32, u32),
    /// This rank's pipeline stage, and how many there are.
    pub pipeline: (u32, u32),
    /// The model's number for this rank's first layer.
    pub first_layer: u32,
    /// The model's KV heads. By default, this rank's times the tensor-parallel size.
    pub total_heads: Option<u32>,
    /// None, or what the elements are multiplied by, for each K and V of each layer.
    pub scales: &'a [f32],
    /// Receive from caches of another element type, or with other scales.
    pub convert: bool,
    /// Names the model's weights. If both sides give one, they must be equal.
    pub weights_digest: &'a str,
    /// This rank's context-parallel position, and how many there are.
    pub context_parallel: (u32, u32),
    /// How those ranks share out a request. Each packs its tokens in order into its own blocks.
    pub interleave: Interleave,
}

/// How context-parallel ranks share out a request's tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interleave {
    /// Each rank in turn takes this many.
    Tokens(u32),
    /// Each rank holds one run of the request's blocks.
    Contiguous,
    /// Each rank holds all of the tokens.
    Replicated,
}

impl<'a> Layout<'a> {
    /// The layout of a rank that holds a whole model.
    pub fn new(
        layers: u32,
        blocks: u32,
        axes: &'a [(&'a str, u32)],
        element_type: &'a str,
        element_size: u32,
    ) -> Self {
        Self {
            layers,
            blocks,
            axes,
            element_type,
            element_size,
            tensor_parallel: (0, 1),
            pipeline: (0, 1),
            first_layer: 0,
            total_heads: None,
            scales: &[],
            convert: false,
            weights_digest: "",
            context_parallel: (0, 1),
            interleave: Interleave::Tokens(1),
        }
    }
}

/// Marks a cache that the transceiver has allocated in host memory.
#[derive(Debug)]
pub enum Host {}

/// Where the cache's bytes are.
pub(crate) enum Storage {
    /// Ours, block after block.
    Host(NonNull<u8>, alloc::Layout),
    /// The caller's tensors on a device, each block after block.
    Cuda(i32, Vec<usize>),
}

/// The cache's memory. Each block is either on the free list or owned by one `Block`.
pub(crate) struct Pool {
    pub storage: Storage,
    /// Of one block, in one tensor and in all of them.
    pub tensor_bytes: usize,
    block_bytes: usize,
    free: Mutex<BTreeSet<u32>>,
}

// SAFETY: the memory is reached only through blocks, which never overlap.
unsafe impl Send for Pool {}
// SAFETY: as above.
unsafe impl Sync for Pool {}

impl Pool {
    pub fn on_host(layout: &Layout) -> Result<Self, Error> {
        Self::new(layout, layout.layers, |allocation| {
            // SAFETY: the size is not zero.
            NonNull::new(unsafe { alloc::alloc_zeroed(allocation) })
                .map(|memory| Storage::Host(memory, allocation))
                .ok_or_else(|| Error::new(Code::RESOURCE_EXHAUSTED, "no memory for the cache"))
        })
    }

    pub fn new(
        layout: &Layout,
        tensors: u32,
        store: impl FnOnce(alloc::Layout) -> Result<Storage, Error>,
    ) -> Result<Self, Error> {
        let extents = layout.axes.iter().map(|&(_, extent)| extent);
        let allocation = extents
            .chain([tensors, layout.blocks])
            .try_fold(layout.element_size as usize, |size, n| size.checked_mul(n as usize))
            .filter(|&size| size > 0)
            // Any element type is aligned, and the pages are still zeroed lazily.
            .and_then(|size| alloc::Layout::from_size_align(size, 16).ok())
            .ok_or_else(|| Error::new(Code::INVALID_ARGUMENT, "the cache is empty or too large"))?;
        let block_bytes = allocation.size() / layout.blocks as usize;
        Ok(Self {
            storage: store(allocation)?,
            tensor_bytes: block_bytes / tensors as usize,
            block_bytes,
            free: Mutex::new((0..layout.blocks).collect()),
        })
    }

    /// Where each tensor begins, and the bytes from one of its blocks to the next.
    pub fn tensors(&self) -> (Vec<*mut u8>, usize) {
        match &self.storage {
            Storage::Host(memory, _) => {
                let starts = (0..self.block_bytes).step_by(self.tensor_bytes);
                (starts.map(|at| memory.as_ptr().wrapping_add(at)).collect(), self.block_bytes)
            }
            Storage::Cuda(_, tensors) => {
                (tensors.iter().map(|&address| address as *mut u8).collect(), self.tensor_bytes)
            }
        }
    }

    pub fn allocate<M>(self: &Arc<Self>, count: usize) -> Result<Vec<Block<M>>, Error> {
        let mut free = self.free();
        if free.len() < count {
            let message = format!("{count} blocks are wanted, and {} are free", free.len());
            return Err(Error::new(Code::RESOURCE_EXHAUSTED, message));
        }
        Ok((0..count).filter_map(|_| free.pop_first()).map(|id| self.block(id)).collect())
    }

    pub fn claim<M>(self: &Arc<Self>, id: u32) -> Result<Block<M>, Error> {
        if self.free().remove(&id) {
            return Ok(self.block(id));
        }
        Err(Error::new(Code::INVALID_ARGUMENT, format!("block {id} is in use, or does not exist")))
    }

    fn block<M>(self: &Arc<Self>, id: u32) -> Block<M> {
        Block { pool: self.clone(), id, memory: PhantomData }
    }

    pub fn id_of<M>(self: &Arc<Self>, block: &Block<M>) -> Result<i64, Error> {
        if !Arc::ptr_eq(self, &block.pool) {
            return Err(Error::new(Code::INVALID_ARGUMENT, "a block is of another transceiver"));
        }
        Ok(block.id.into())
    }

    fn free(&self) -> MutexGuard<'_, BTreeSet<u32>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if let Storage::Host(memory, allocation) = self.storage {
            // SAFETY: allocated in `on_host`, and no block or transceiver is left to use it.
            unsafe { alloc::dealloc(memory.as_ptr(), allocation) }
        }
    }
}

/// One block of a cache. Dropping it frees it, without clearing it. On the host it derefs to
/// its bytes, layer after layer.
pub struct Block<M = Host> {
    pool: Arc<Pool>,
    id: u32,
    memory: PhantomData<M>,
}

impl<M> Block<M> {
    /// Its index in the cache.
    pub fn id(&self) -> u32 {
        self.id
    }
}

impl Block {
    /// Each layer's bytes.
    pub fn layers(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks_exact(self.pool.tensor_bytes)
    }

    /// Each layer's bytes, to be written.
    pub fn layers_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let size = self.pool.tensor_bytes;
        self.chunks_exact_mut(size)
    }

    fn start(&self) -> *mut u8 {
        let Storage::Host(memory, _) = self.pool.storage else {
            unreachable!("only a cache on the host gives out these blocks")
        };
        memory.as_ptr().wrapping_add(self.id as usize * self.pool.block_bytes)
    }
}

impl Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: these bytes are this block's alone, and a session never lends its blocks.
        unsafe { slice::from_raw_parts(self.start(), self.pool.block_bytes) }
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { slice::from_raw_parts_mut(self.start(), self.pool.block_bytes) }
    }
}

impl<M> Drop for Block<M> {
    fn drop(&mut self) {
        self.pool.free().insert(self.id);
    }
}

impl<M> fmt::Debug for Block<M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Block").field(&self.id).finish()
    }
}
