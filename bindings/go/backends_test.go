package kvferry_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kvferry"
)

func TestBackendsAreListedWithWhyOneDoesNotLoad(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "libkvferry_ucx.so"), []byte("not a library"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KVFERRY_PLUGIN_PATH", folder)
	backends, err := kvferry.Backends()
	if err != nil {
		t.Fatal(err)
	}
	named := map[string]kvferry.Backend{}
	for _, backend := range backends {
		named[backend.Name] = backend
	}
	shm, ucx := named["shm"], named["ucx"]
	if shm.Err != nil || shm.ReachesOtherHosts || shm.CanUseRDMA || !strings.Contains(shm.Summary, "Shared memory") {
		t.Errorf("shm is %+v", shm)
	}
	if ucx.Err == nil || !ucx.ReachesOtherHosts || !ucx.CanUseRDMA || !strings.Contains(ucx.Err.Error(), "install") {
		t.Errorf("ucx is %+v", ucx)
	}
	expect(t, ucx.Err, kvferry.Unsupported)
}
