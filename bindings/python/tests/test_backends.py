import os
import shutil
from pathlib import Path

import kvferry
from helpers import BACKENDS, ROOT, run_script


def test_each_folder_of_the_source_is_a_backend_that_loads():
    folders = {path.parent.name for path in ROOT.glob("transfer/backends/*/*.backend")}
    listed = {backend.name: backend for backend in kvferry.backends()}
    assert set(listed) == set(BACKENDS) == folders
    assert all(backend.loaded and backend.code == kvferry.Code.OK for backend in listed.values())
    shm, ucx = listed["shm"], listed["ucx"]
    assert (shm.reaches_other_hosts, shm.can_use_rdma, shm.library) == (False, False, "")
    assert (ucx.reaches_other_hosts, ucx.can_use_rdma, ucx.library) == (True, True, "UCX")
    assert ucx.library_version.startswith("1.") and "libucp" in ucx.library_path


def test_a_plugin_that_does_not_load_says_what_to_install(monkeypatch, tmp_path):
    (broken := tmp_path / "libkvferry_ucx.so").write_text("not a library")
    monkeypatch.setenv("KVFERRY_PLUGIN_PATH", str(tmp_path))
    (ucx,) = (backend for backend in kvferry.backends() if not backend.loaded)
    assert (ucx.name, ucx.code, ucx.plugin_path) == ("ucx", kvferry.Code.UNSUPPORTED, str(broken))
    assert "cannot load" in ucx.message and "install conda-forge's ucx" in ucx.message


def test_they_can_be_listed_without_loading_any():
    script = "import kvferry; print({backend.loaded for backend in kvferry.backends(load=False)})"
    assert run_script(script) == "{False}\n"


def test_an_installation_needs_only_the_plugins_that_it_uses(monkeypatch, tmp_path):
    library = Path(os.environ["KVFERRY_LIBRARY"])
    monkeypatch.setenv("KVFERRY_LIBRARY", shutil.copy(library, tmp_path))
    shutil.copy(library.with_name("libkvferry_shm.so"), tmp_path)
    run_script("""
        import kvferry, pytest
        assert [backend.name for backend in kvferry.backends() if backend.loaded] == ["shm"]
        kvferry.Agent().close()
        with pytest.raises(kvferry.Error, match="libkvferry_ucx.so is not in.*install") as raised:
            kvferry.Agent(backend="ucx")
        assert raised.value.code == kvferry.Code.UNSUPPORTED
    """)
