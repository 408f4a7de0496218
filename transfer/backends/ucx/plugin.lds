{
  global: kvferry_backend_table; ucs_socket_accept;
  local: *;
};
