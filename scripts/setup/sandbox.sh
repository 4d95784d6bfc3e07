# shellcheck shell=bash
need tmux:tmux setpriv:util-linux ps:procps /usr/share/doc/busybox-static:busybox-static
