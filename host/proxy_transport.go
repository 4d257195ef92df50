package host

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	// These are for an upstream whose calls can go elsewhere. The first leaves time to get there within a second.
	hastyConnectTimeout, hastyHandshakeTimeout = 750 * time.Millisecond, 2 * time.Second
)

// transports are a proxy's connections to all its upstreams.
type transports struct {
	// upgrades is apart because an upgrade cannot travel over HTTP/2.
	patient, hasty, upgrades *http.Transport
}

func newTransports(config *tls.Config) transports {
	t := transports{patient: newTransport(config, true), hasty: newTransport(config, true), upgrades: newTransport(config, false)}
	t.hasty.DialContext, t.hasty.TLSHandshakeTimeout = dialHastily, hastyHandshakeTimeout
	return t
}

func (t transports) choose(to destination, upgrading bool) *http.Transport {
	switch {
	case upgrading:
		return t.upgrades
	case to.hasSiblings:
		return t.hasty
	}
	return t.patient
}

func (t transports) closeIdle() {
	t.patient.CloseIdleConnections()
	t.hasty.CloseIdleConnections()
	t.upgrades.CloseIdleConnections()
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
