{
  global: kvferry_backend_table; kvferry_ofi_getenv;
  local: *;
};
