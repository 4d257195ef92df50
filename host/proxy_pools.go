package host

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// upstreamHeader is how the filter names the upstream that it has chosen. A client's own never reaches the filter.
const upstreamHeader = "x-llmlimit-upstream"

// noAuthority is the host that the filter sees if there is no ProxyConfig.Upstream. No upstream can have it.
const noAuthority = "llmlimit.invalid"

// destination is a server that the proxy may call.
type destination struct {
	scheme, authority string
	// hasSiblings means that another upstream may take a call that cannot reach this one.
	hasSiblings bool
}

// pools is what the proxy needs of a configuration's pools.
type pools struct {
	// upstreams is by name, in lower case.
	upstreams map[string]destination
	// env holds the variables that the upstreams name, and no others.
	env map[string]string
}

// readPools passes over what is malformed: the module will refuse that, and name the field.
func readPools(plugin string, getenv func(name string) string) (pools, error) {
	var document struct {
		Pools []struct {
			Upstreams []struct {
				Name   string `json:"name"`
				URL    string `json:"url"`
				KeyEnv string `json:"key_env"`
			} `json:"upstreams"`
		} `json:"pools"`
	}
	_ = json.Unmarshal([]byte(plugin), &document)
	found := pools{upstreams: map[string]destination{}, env: map[string]string{}}
	for i, pool := range document.Pools {
		for j, u := range pool.Upstreams {
			if u.KeyEnv != "" && getenv != nil {
				found.env[u.KeyEnv] = getenv(u.KeyEnv)
			}
			name, to := strings.ToLower(u.Name), destinationOf(u.URL)
			earlier, repeated := found.upstreams[name]
			if repeated && earlier.authority == to.authority && earlier.scheme != to.scheme {
				return pools{}, fmt.Errorf("pools[%d].upstreams[%d].url: another upstream of that name has another scheme", i, j)
			}
			to.hasSiblings = earlier.hasSiblings || len(pool.Upstreams) > 1
			found.upstreams[name] = to
		}
	}
	return found, nil
}

func destinationOf(text string) destination {
	u, err := url.Parse(text)
	if err != nil {
		return destination{}
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return destination{scheme: u.Scheme, authority: strings.ToLower(strings.TrimSuffix(u.Host, defaultPort))}
}

// destination returns where a request goes once it has passed the filter, or else the reply to it.
// A name counts only in the configuration that the stream began under.
func (x *exchange) destination(h Headers) (destination, *localReply) {
	name, other := h.Get(upstreamHeader), x.proxy.upstream
	if to, known := x.stream.chain.upstreams[name]; known {
		return to, nil
	}
	switch {
	case name == "" && other.Host != noAuthority:
		return destination{scheme: other.Scheme, authority: other.Host}, nil
	case name != "" || x.stream.unchecked():
		return destination{}, errorReply(http.StatusServiceUnavailable, "not_routed", "The filter failed before it chose an upstream. Try again.")
	}
	return destination{}, errorReply(http.StatusNotFound, "route_not_found",
		"No pool of this gateway takes this call, and it has no other upstream. Check the model's name and the path.")
}

// errorReply has a body from which both OpenAI's and Anthropic's SDKs show the message.
func errorReply(status int, code, message string) *localReply {
	r := plainReply(status, fmt.Sprintf(`{"type":"error","error":{"type":%[1]q,"code":%[1]q,"message":%[2]q}}`, code, message), code)
	r.headers = Headers{{"content-type", "application/json"}}
	return r
}
