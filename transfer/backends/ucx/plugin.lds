{
  global:
    kvferry_backend_table;
    ucs_netif_get_addr;
    ucs_netlink_is_best_route;
    ucs_sockaddr_get_ifname;
    ucs_socket_accept;
    ucs_socket_server_init;
  local: *;
};
