package kvferry

// #include <kvferry.h>
import "C"

import (
	"fmt"
	"math"
	"runtime"
	"unsafe"
)

// Cache describes one rank's KV cache: see docs/layouts.md.
type Cache struct {
	Groups         []Group
	TPRank, TPSize uint32 // A size of 0 means 1.
	PPRank, PPSize uint32
	TotalLayers    uint32 // In the model; 0 if not known.
	Fingerprint    string // If both sides give one, they must be equal.
	// Receive from caches of another element type, or with other scales: see
	// docs/compression.md.
	Convert bool
	// Names the weights. If both sides give one, it is compared in place of Fingerprint.
	WeightsDigest string
	Memory        Memory // By default, the host's.
	// Context parallelism: token t is on rank (t / CPInterleave) % CPSize, which packs
	// its tokens in order into its own blocks. A size or an interleave of 0 means 1.
	CPRank, CPSize uint32
	CPInterleave   uint64
}

// CPContiguous, as a CPInterleave, gives each rank one run of the request's blocks.
const CPContiguous uint64 = math.MaxUint64

// Group is the layers that share a block list. Ranks match groups by name.
type Group struct {
	Name        string // Empty means "kv".
	ElementType string // Such as "bfloat16".
	ElementSize uint32
	Tensors     []Tensor // Two of one layer are its K, then its V.
	TotalHeads  uint32   // In the model; 0 means this rank's times TPSize.
	// None, or one for each K and V of each layer, by ascending layer.
	Scales []float32
	// Every context-parallel rank holds all of the group's tokens.
	CPReplicated bool
}

// Tensor is one layer's K, V or both: dense, in row-major order, used in place.
type Tensor struct {
	Data    []byte
	Layer   uint32 // Its number in the whole model.
	Axes    string // Such as "kv block token head dim".
	Extents []int64
	// In place of Data, in a cache on a device. The memory must stay allocated
	// until Close.
	DeviceAddress uintptr
}

// fills says whether the extents account for exactly the tensor's bytes.
func (t Tensor) fills(elementSize uint32) bool {
	left := int64(len(t.Data))
	for _, extent := range t.Extents {
		if extent <= 0 || left%extent != 0 {
			return false
		}
		left /= extent
	}
	return left == int64(elementSize)
}

// describe pins the description in a, and the tensors themselves in memory.
func (c Cache) describe(a *arguments, memory *runtime.Pinner) *C.kvf_cache {
	groups := make([]C.kvf_group, len(c.Groups))
	for g, group := range c.Groups {
		tensors := make([]C.kvf_tensor, len(group.Tensors))
		for i, tensor := range group.Tensors {
			if c.Memory.onDevice != (tensor.DeviceAddress != 0) || c.Memory.onDevice && tensor.Data != nil {
				a.refuse(fmt.Sprintf("layer %d needs a DeviceAddress if the cache's Memory is CUDA, and Data if not",
					tensor.Layer))
			}
			if !c.Memory.onDevice && !tensor.fills(group.ElementSize) {
				a.refuse(fmt.Sprintf("layer %d has %d bytes, not extents %v of %d-byte elements",
					tensor.Layer, len(tensor.Data), tensor.Extents, group.ElementSize))
			}
			tensors[i] = C.kvf_tensor{
				size:       C.sizeof_kvf_tensor,
				data:       unsafe.Pointer(pin(memory, tensor.Data)),
				layer:      C.uint32_t(tensor.Layer),
				axes:       a.text(tensor.Axes),
				axis_count: C.size_t(len(tensor.Extents)),
				extents:    a.integers(tensor.Extents),
			}
			if c.Memory.onDevice {
				setForeign(&tensors[i].data, tensor.DeviceAddress)
			}
		}
		groups[g] = C.kvf_group{
			size:         C.sizeof_kvf_group,
			name:         a.optionalText(group.Name),
			element_type: a.text(group.ElementType),
			element_size: C.uint32_t(group.ElementSize),
			tensors:      pin(&a.Pinner, tensors),
			tensor_count: C.size_t(len(tensors)),
			total_heads:  C.uint32_t(group.TotalHeads),
			scales:       (*C.float)(pin(&a.Pinner, group.Scales)),
			scale_count:  C.size_t(len(group.Scales)),
		}
		if group.CPReplicated {
			groups[g].flags = C.KVF_GROUP_CP_REPLICATED
		}
	}
	described := &C.kvf_cache{
		size:         C.sizeof_kvf_cache,
		groups:       pin(&a.Pinner, groups),
		group_count:  C.size_t(len(groups)),
		memory:       c.Memory.describe(),
		tp_rank:      C.uint32_t(c.TPRank),
		tp_size:      C.uint32_t(c.TPSize),
		pp_rank:      C.uint32_t(c.PPRank),
		pp_size:      C.uint32_t(c.PPSize),
		total_layers: C.uint32_t(c.TotalLayers),
		fingerprint:  a.optionalText(c.Fingerprint),
	}
	described.weights_digest = a.optionalText(c.WeightsDigest)
	described.cp_rank, described.cp_size = C.uint32_t(c.CPRank), C.uint32_t(c.CPSize)
	described.cp_interleave = C.uint64_t(c.CPInterleave)
	if c.Convert {
		described.convert = 1
	}
	return described
}
