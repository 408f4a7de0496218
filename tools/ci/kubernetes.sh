# shellcheck shell=bash
exec ./dev test kubernetes
