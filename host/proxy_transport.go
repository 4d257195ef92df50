package host

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
)

const (
	connectTimeout = 10 * time.Second
	// These are for an upstream whose calls can go elsewhere. The first leaves time to get there within a second.
	hastyConnectTimeout, hastyHandshakeTimeout = 750 * time.Millisecond, 2 * time.Second
)

// transports are a proxy's connections to all its upstreams.
type transports struct {
	// upgrades is apart because an upgrade cannot travel over HTTP/2, and plainGRPC because gRPC must, even with no TLS to agree on that.
	patient, hasty, upgrades, plainGRPC *http.Transport
}

func newTransports(config *tls.Config) transports {
	t := transports{patient: newTransport(config, true), hasty: newTransport(config, true), upgrades: newTransport(config, false)}
	t.hasty.DialContext, t.hasty.TLSHandshakeTimeout = dialHastily, hastyHandshakeTimeout
	t.plainGRPC = newTransport(config, false)
	t.plainGRPC.Protocols.SetHTTP1(false)
	t.plainGRPC.Protocols.SetUnencryptedHTTP2(true)
	return t
}

func (t transports) choose(to destination, r *http.Request) *http.Transport {
	switch {
	case r.Header.Get("Upgrade") != "":
		return t.upgrades
	case to.scheme == "http" && r.Header.Get("Te") == "trailers" && wire.IsGRPC(wire.Headers{{"content-type", r.Header.Get("Content-Type")}}):
		return t.plainGRPC
	case to.hasSiblings:
		return t.hasty
	}
	return t.patient
}

func (t transports) closeIdle() {
	t.patient.CloseIdleConnections()
	t.hasty.CloseIdleConnections()
	t.upgrades.CloseIdleConnections()
	t.plainGRPC.CloseIdleConnections()
}

// newTransport has no timeout for a response, since a model may think for many minutes.
func newTransport(config *tls.Config, http2 bool) *http.Transport {
	const idleConnections = 1024
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(http2)
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     config.Clone(),
		TLSHandshakeTimeout: connectTimeout,
		Protocols:           &protocols,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: time.Minute},
		DisableCompression:  true,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     50 * time.Second, // under the minute at which many load balancers close
	}
}

// dialHastily starts its clock once the name is resolved, since a slow resolver is no fault of one upstream.
func dialHastily(ctx context.Context, network, address string) (net.Conn, error) {
	hasty, giveUp := context.WithCancel(ctx)
	defer giveUp()
	clock := time.AfterFunc(connectTimeout, giveUp)
	defer clock.Stop()
	dialer := net.Dialer{Control: func(string, string, syscall.RawConn) error {
		clock.Reset(hastyConnectTimeout)
		return nil
	}}
	conn, err := dialer.DialContext(hasty, network, address)
	if err != nil && hasty.Err() != nil && ctx.Err() == nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: os.ErrDeadlineExceeded}
	}
	return conn, err
}
