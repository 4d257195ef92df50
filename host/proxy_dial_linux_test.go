package host_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// blackHole returns a loopback address whose backlog is full, so that Linux ignores new connections.
func blackHole(t *testing.T) string {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	raw, _ := listener.SyscallConn()
	_ = raw.Control(func(fd uintptr) { _ = syscall.Listen(int(fd), 0) })
	for range 8 {
		conn, err := net.DialTimeout("tcp", listener.Addr().String(), time.Second)
		if os.IsTimeout(err) {
			return listener.Addr().String()
		}
		if err == nil {
			t.Cleanup(func() { _ = conn.Close() })
		}
	}
	t.Skip("this kernel does not ignore connections beyond the backlog")
	return ""
}

func TestProxyGivesUpSoonOnAnUpstreamWithSiblings(t *testing.T) {
	t.Parallel()
	plugin := fmt.Sprintf(`{"pools":[{"upstreams":[{"name":"east","url":"http://%[1]s"},{"name":"west","url":"http://%[1]s"}]}]}`, blackHole(t))
	s := serve(t, host.ProxyConfig{Plugin: plugin}, 0)
	start := time.Now()
	got := s.post(t, toEast, "")
	if took := time.Since(start); !strings.HasPrefix(got, "503 upstream connect error") || !strings.Contains(got, "remote connection failure") || took >= 10*time.Second {
		t.Errorf("got %q after %v, want Envoy's reply before the 10 s that a lone upstream gets", got, took)
	}
}
