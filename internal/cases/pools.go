package cases

import (
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/policy"
)

// upstreamHeader is where the filter names the upstream that it has chosen.
const upstreamHeader = "x-llmlimit-upstream"

// ownAnswers are those that a case gives to one upstream of a pool.
type ownAnswers struct {
	Position
	upstream string
	answers  []answer
}

// readOwnAnswers adds to inherited, of which it replaces those that it names.
func readOwnAnswers(n node, inherited []ownAnswers) []ownAnswers {
	all := slices.Clone(inherited)
	n.Entries(func(name string) (string, error) { return strings.ToLower(name), nil }, func(name string, value node) {
		all = slices.DeleteFunc(all, func(own ownAnswers) bool { return own.upstream == name })
		all = append(all, ownAnswers{value.Position(), name, readAnswers(value)})
	})
	return all
}

// checkUpstreams refuses answers that no call could get.
func (c *Case) checkUpstreams(config *policy.Config) error {
	for _, s := range c.steps {
		for _, own := range s.upstreams {
			if err := config.CheckUpstream(own.upstream); err != nil {
				return own.Errorf("upstreams: %w", err)
			}
		}
	}
	return nil
}

// dummyKeys is the module's whole environment, so that no case can see or print a real key.
func dummyKeys(config *policy.Config) map[string]string {
	env := map[string]string{}
	for _, p := range config.Pools {
		for _, u := range p.Upstreams {
			if u.KeyEnv != "" {
				env[u.KeyEnv] = "dummy-value-of-" + u.KeyEnv
			}
		}
	}
	return env
}

// upstreamOf returns the name of the upstream that a pool chose for a request, or "".
func upstreamOf(r *host.Received, config *policy.Config) string {
	if len(config.Pools) == 0 { // the header is then the caller's own
		return ""
	}
	return r.Headers.Get(upstreamHeader)
}

// readSentChecks reads what is expected of the request that the upstream had.
func readSentChecks(n node) (checks []callCheck) {
	add := func(n node, subject string, observe func(*host.Received) observed) {
		if !n.Given() {
			return
		}
		for _, m := range readText(n) {
			// With no request, a check that it lacks something must not pass.
			matches := m.matches
			m.matches = func(o observed) bool { return o != nothingSent && matches(o) }
			checks = append(checks, checksOn(n.Position(), "sent "+subject, func(x *Exchange) observed {
				if x.Sent == nil {
					return nothingSent
				}
				return observe(x.Sent)
			}, m)...)
		}
	}
	f := n.Members("host", "path", "headers", "body")
	add(f["host"], "host", func(r *host.Received) observed { return present(r.Host) })
	add(f["path"], "path", func(r *host.Received) observed { return present(r.Path) })
	add(f["body"], "body", func(r *host.Received) observed { return presentUnlessEmpty(r.Body) })
	f["headers"].Entries(headerName, func(name string, n node) {
		add(n, "header "+name, func(r *host.Received) observed { return observeValues(r.Headers, name) })
	})
	if n.Given() && len(checks) == 0 {
		n.Fail("expects nothing: give host, path, headers or body")
	}
	return checks
}

var nothingSent = present("nothing, as no upstream had the request")
