# shellcheck shell=bash
# The tests between network namespaces, which skip themselves where they cannot run
source tools/common.sh
install_debian_package ip iproute2
install_debian_package nft nftables
exec ./dev test netns
