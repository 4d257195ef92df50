// Package console asks proxies for their status, and lays it out for a terminal.
package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/llmlimit/llmlimit/internal/status"
)

// KeyVariable is the environment variable that holds the key to the status.
const KeyVariable = "LLMLIMIT_STATUS_KEY"

const (
	timeout = 10 * time.Second
	// maxReport is several times the largest that a filter writes.
	maxReport = 8 << 20
)

// Request says whom to ask, and what for.
type Request struct {
	URLs []*url.URL
	// EveryAddress asks each address that a URL's host has, as a headless Service has one for each replica.
	EveryAddress bool
	// Tenant is nil for all of them.
	Tenant *string
	Key    string
}

// Replica is one proxy's answer.
type Replica struct {
	Address string `json:"address"`
	status.Report
}

// ParseURL takes a proxy's address, with or without a scheme and a path. It never quotes the text, which may hold a credential.
func ParseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("give the proxy's address, such as http://127.0.0.1:10000")
	case u.User != nil:
		return nil, errors.New("the address must hold no user or password: put the key in " + KeyVariable)
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: status.Path}, nil
}

// target is one replica. ip is "" for whichever the URL leads to.
type target struct {
	url *url.URL
	ip  string
}

// Fetch returns the replicas that have answered, each once, and the others' errors.
func Fetch(ctx context.Context, r *Request) ([]*Replica, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	targets, lookupErr := r.targets(ctx)
	answers, errs := make([]*Replica, len(targets)), make([]error, len(targets))
	var asking sync.WaitGroup
	for i, t := range targets {
		asking.Go(func() { answers[i], errs[i] = r.ask(ctx, t) })
	}
	asking.Wait()
	replicas := []*Replica{}
	for _, a := range answers {
		if a != nil && !slices.ContainsFunc(replicas, func(other *Replica) bool { return other.Instance == a.Instance }) {
			replicas = append(replicas, a)
		}
	}
	return replicas, errors.Join(append(errs, lookupErr)...)
}

func (r *Request) targets(ctx context.Context) (targets []target, err error) {
	for _, u := range r.URLs {
		ips := []string{""}
		if r.EveryAddress {
			var lookupErr error
			ips, lookupErr = net.DefaultResolver.LookupHost(ctx, u.Hostname())
			err = errors.Join(err, lookupErr)
		}
		slices.Sort(ips)
		for _, ip := range ips {
			targets = append(targets, target{u, ip})
		}
	}
	return targets, err
}

func (r *Request) ask(ctx context.Context, t target) (*Replica, error) {
	replica, u := &Replica{Address: t.url.Host}, *t.url
	if r.Tenant != nil {
		u.RawQuery = "tenant=" + strings.ReplaceAll(url.QueryEscape(*r.Tenant), "+", "%20")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if t.ip != "" {
		replica.Address = strings.TrimSuffix(net.JoinHostPort(t.ip, u.Port()), ":")
		transport.Proxy, transport.DialContext = nil, func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(t.ip, port))
		}
	}
	request := (&http.Request{Method: http.MethodGet, URL: &u, Header: http.Header{}}).WithContext(ctx)
	if r.Key != "" {
		request.Header.Set("Authorization", "Bearer "+r.Key)
	}
	response, err := transport.RoundTrip(request) // which follows no redirect, so the key goes nowhere else
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		err = r.read(response, &replica.Report)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", replica.Address, err)
	}
	return replica, nil
}

func (r *Request) read(response *http.Response, report *status.Report) error {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReport))
	switch code := response.StatusCode; {
	case err != nil:
		return err
	case code == http.StatusNotFound && r.Key == "":
		return errors.New("it shows no status to a caller with no key: list a key's digest under `status` in the configuration, " +
			"and put the key in " + KeyVariable + ". For `llmlimit serve`, ask from its own machine as localhost or by IP address, or at the address of --metrics")
	case code == http.StatusNotFound:
		return errors.New("it shows no status for the key in " + KeyVariable + ": list its digest under `status` in the configuration")
	case code != http.StatusOK:
		return fmt.Errorf("it answered with %d %s", code, http.StatusText(code))
	case json.Unmarshal(body, report) != nil || report.Instance == "":
		return errors.New("its answer is not llmlimit's status: give the address of a listener that has the filter")
	}
	return nil
}
