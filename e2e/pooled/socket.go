package pooled

import (
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// socket is a loopback port that can stop serving, and start again.
type socket struct {
	port int
	// holder is bound and never listens. It keeps the port from any other program while connections are refused.
	holder int

	mu   sync.Mutex
	stop func() error
}

func newSocket() (*socket, error) {
	holder, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	port, err := bindShared(holder)
	if err != nil {
		_ = unix.Close(holder)
		return nil, err
	}
	return &socket{port: port, holder: holder}, nil
}

// bindShared takes a free port, on which a listener may still be opened.
func bindShared(fd int) (port int, err error) {
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, err
	}
	address, err := unix.Getsockname(fd)
	if err != nil {
		return 0, err
	}
	return address.(*unix.SockaddrInet4).Port, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
}

// serve drops the present connections, and gives new ones to the handler. With nil it refuses them.
func (s *socket) serve(handler http.Handler) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop != nil {
		_ = s.stop()
		s.stop = nil
	}
	if handler == nil {
		return nil
	}
	listener, err := net.Listen("tcp", rig.Loopback(s.port))
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	s.stop = func() error {
		_ = listener.Close() // the server may not have taken it over yet
		return server.Close()
	}
	return nil
}

func (s *socket) close() {
	_ = s.serve(nil)
	_ = unix.Close(s.holder)
}

// reset ends a call's connection with a TCP reset.
func reset(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err == nil {
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	}
}
