#!/usr/bin/env bash
# The broker's throughput, delay and memory, against a server on the host's loopback. Needs python3 and openssl.
set -euo pipefail

work=$(mktemp -d)
started=()
trap 'kill "${started[@]}" 2>/dev/null; wait; rm -rf "$work"' EXIT
export XDG_STATE_HOME=$work/state XDG_CONFIG_HOME=$work/config KEY=made-up-benchmark-key
mkdir "$work/project"
cd "$work/project"

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
  -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE \
  -keyout "$work/key.pem" -out "$work/cert.pem" 2>/dev/null
cat >"$work/server.py" <<'PYTHON'
"""GET /N gives N MiB. It prints a plain port and a TLS port."""
import socket, ssl, sys, threading

MEBIBYTE = bytes(1 << 20)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(*sys.argv[1:])

def serve(connection, secure):
    try:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if secure:
            connection = tls.wrap_socket(connection, server_side=True)
        while request := connection.recv(65536):
            size = int(request.split()[1][1:].split(b"?")[0])
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (size << 20))
            for _ in range(size):
                connection.sendall(MEBIBYTE)
    except OSError:
        pass

def accept(listener, secure):
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0], secure)).start()

listeners = [socket.create_server(("127.0.0.1", 0), backlog=1024) for _ in range(2)]
for secure, listener in enumerate(listeners):
    threading.Thread(target=accept, args=(listener, secure)).start()
print(*(listener.getsockname()[1] for listener in listeners), flush=True)
PYTHON
mkfifo "$work/ports"
python3 "$work/server.py" "$work/cert.pem" "$work/key.pem" >"$work/ports" &
started+=($!)
read -r plain secure <"$work/ports"

run=(env "SSL_CERT_FILE=$work/cert.pem" "$COFFERDAM" run --rm --name bench --image localhost/cofferdam-base:bookworm
  --net allowlist --allow "localhost:$plain" --secret "KEY=localhost:$secure")
# Emptying no_proxy sends localhost through the proxy port, like any other host.
inside() { "${run[@]}" -- curl -fsS --noproxy '' -H 'Authorization: cofferdam-placeholder-KEY' "$@" </dev/null; }
on_host() { curl -fsS --noproxy '*' --cacert "$work/cert.pem" "$@"; }
median() { sort -g | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }

throughput() {
  local label=$1
  shift
  for _ in 1 2 3; do inside -o /dev/null -w '%{speed_download}\n' "$@"; done |
    median | awk -v label="$label" '{ printf "%s\t%.0f\tMB/s\n", label, $1 / 1e6 }'
}

delay() {
  local with without
  with=$(inside -w '%{time_total}\n' "$2/0?[1-2000]" | median)
  without=$(on_host -w '%{time_total}\n' "$2/0?[1-2000]" | median)
  awk -v label="$1" -v a="$with" -v b="$without" 'BEGIN { printf "%s\t%.3f\tms\n", label, (a - b) * 1000 }'
}

throughput "download through a tunnel" --proxytunnel "http://localhost:$plain/1024"
throughput "download from a secret's host" "https://localhost:$secure/256"
delay "delay added to a kept connection" "http://localhost:$plain"
delay "delay added to a kept connection with a secret" "https://localhost:$secure"

# Each download is endless and is never read, so every buffer on its way fills.
# shellcheck disable=SC2016
"${run[@]}" -- bash -c 'for _ in {1..500}; do exec {fd}<>"/dev/tcp/localhost/$0"; echo "GET /99999 HTTP/1.1" >&$fd; done
  sleep 10; touch full; sleep 600' "$plain" </dev/null &
client=$!
started+=("$client")
until [ -e full ]; do
  kill -0 "$client"
  sleep 0.2
done
[ "$("$COFFERDAM" net log --name bench --json | grep -c '"sent":null')" = 500 ]
awk '/VmHWM/ { printf "supervisor with 500 stalled streams\t%.0f\tMB\n", $2 * 1024 / 1e6 }' "/proc/$(pgrep -P "$client")/status"
