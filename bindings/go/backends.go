package kvferry

// #include <kvferry.h>
import "C"

// Backend is what a backend says about itself, and whether it loads here.
type Backend struct {
	Name              string // As the "backend" option takes it.
	Summary           string
	ReachesOtherHosts bool
	CanUseRDMA        bool  // Given the hardware, which is not looked for.
	Err               error // Why it does not load, and what to install; nil if it has loaded.
}

// Backends lists the installed backends, in the order in which backend=auto
// prefers them. It loads their plugins and libraries, for good.
func Backends() ([]Backend, error) {
	var count C.size_t
	if err := check(C.kvf_backends(0, nil, 0, &count)); err != nil || count == 0 {
		return nil, err
	}
	listed := make([]C.kvf_backend, count)
	listed[0].size = C.sizeof_kvf_backend
	if err := check(C.kvf_backends(0, &listed[0], count, &count)); err != nil {
		return nil, err
	}
	var backends []Backend
	for _, raw := range listed[:min(len(listed), int(count))] {
		backend := Backend{
			Name:              C.GoString(raw.name),
			Summary:           C.GoString(raw.summary),
			ReachesOtherHosts: raw.reaches_other_hosts != 0,
			CanUseRDMA:        raw.can_use_rdma != 0,
		}
		if raw.loaded == 0 {
			backend.Err = failure(Code(raw.code), C.GoString(raw.message))
		}
		backends = append(backends, backend)
	}
	return backends, nil
}
