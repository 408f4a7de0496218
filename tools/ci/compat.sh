# shellcheck shell=bash
exec ./dev test compat
