package host

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	report "github.com/llmlimit/llmlimit/internal/status"
)

// StatusPath is where the filter answers with its status.
const StatusPath = report.Path

// ServeStatus answers a GET of StatusPath, whoever asks.
func (p *Proxy) ServeStatus(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != StatusPath {
		http.NotFound(w, r)
		return
	}
	p.relay(w, r, Properties{report.OperatorProperty: true})
}

// serveOwnPath reports whether it has answered a request for the metrics or the status. Both name each tenant's spend.
func (p *Proxy) serveOwnPath(w http.ResponseWriter, r *http.Request) (answered bool) {
	switch asksMetrics := r.URL.Path == p.metricsPath; {
	case p.metricsPath == "" || r.Method != http.MethodGet:
		return false
	case asksMetrics && isLocal(r):
		p.ServeMetrics(w, r)
	case asksMetrics:
		http.Error(w, "llmlimit shows its metrics only to its own machine, as localhost or by IP address, unless --metrics gives them an address.", http.StatusNotFound)
	case r.URL.Path == StatusPath && isLocal(r):
		p.ServeStatus(w, r)
	default: // the filter lets in those whom the configuration lists
		return false
	}
	return true
}

// forwardingHeaders show that a proxy on this machine has passed on someone else's request.
var forwardingHeaders = []string{
	"Forwarded", "Via", "X-Envoy-External-Address", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip",
}

func isLocal(r *http.Request) bool {
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	isForwarded := slices.ContainsFunc(forwardingHeaders, func(name string) bool { return r.Header[name] != nil })
	return err == nil && from.Addr().IsLoopback() && !isForwarded && needsNoDNS(r.Host)
}

// needsNoDNS reports a host that no one else can point at this machine. A web page
// whose own name is made to resolve to 127.0.0.1 may read whatever answers there.
func needsNoDNS(authority string) bool {
	name := (&url.URL{Host: authority}).Hostname()
	_, err := netip.ParseAddr(name)
	return err == nil || strings.EqualFold(name, "localhost")
}
