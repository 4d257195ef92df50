package manifest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// This file has what every manifest makes of pools.
//
// The filter adds a vendor's key and leaves the rest to the proxy's routes, so no route but ours may
// get such a call. The filter therefore addresses it to a private name, which stands for one URL and
// one key. Each manifest claims all such names, and ties the filter to that claim: where the routes
// are missing, the call is refused or no pool takes it.

const (
	// upstreamHeader names the upstream that the filter has chosen.
	upstreamHeader = "x-llmlimit-upstream"
	// failoverHeader asks a router in front of the filter to send the request again.
	failoverHeader = "x-llmlimit-failover"
	// connectTimeout covers TLS too. It is how long a dark upstream delays a call.
	connectTimeout = "1s"
)

// account is one upstream, however many pools have it.
type account struct {
	upstream
	name string
	// id is a DNS label that changes with the account's scheme, host, port or key.
	id string
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

func accountID(u *policy.Upstream) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%s %s %s %s", u.Name, u.Scheme, u.Authority, u.KeyEnv))
	return strings.TrimPrefix(fmt.Sprintf("%.24s-%x", strings.Trim(notInLabel.ReplaceAllString(u.Name, "-"), "-"), digest[:6]), "-")
}

func (p Plugin) hasPools() bool { return len(p.Config.Pools) > 0 }

// accounts are sorted, so that the order of the configuration changes no route.
func (p Plugin) accounts() (accounts []account, err error) {
	for _, pool := range p.Config.Pools {
		for _, u := range pool.Upstreams {
			server, err := parseUpstream(u.Scheme + "://" + u.Authority)
			if err != nil {
				return nil, fmt.Errorf("the url of the upstream %s has no host and port that Envoy can call", u.Name)
			}
			accounts = append(accounts, account{server, u.Name, accountID(u)})
		}
	}
	slices.SortFunc(accounts, func(a, b account) int { return strings.Compare(a.id, b.id) })
	return slices.Compact(accounts), nil
}

// keyVariables are the environment variables that hold vendors' keys.
func (p Plugin) keyVariables() (names []string) {
	for _, pool := range p.Config.Pools {
		for _, u := range pool.Upstreams {
			if u.KeyEnv != "" {
				names = append(names, u.KeyEnv)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// privateDomain holds the accounts' names. No DNS answers for .invalid. Two plugins
// on one proxy need different domains, since Envoy refuses routes that claim one twice.
func (p Plugin) privateDomain() string {
	digest := sha256.Sum256([]byte(p.scope + "/" + p.name()))
	return fmt.Sprintf("%x.llmlimit.invalid", digest[:4])
}

// via is the authority that the filter gives to an account's calls.
func (p Plugin) via(id string) string { return id + "." + p.privateDomain() }

// addressPools checks the pools of a decoded configuration, and gives each upstream its private name.
func (p Plugin) addressPools(config object) error {
	if p.hasPools() && p.Shadow {
		return errors.New("--shadow changes no call, and a pool changes every call that it takes: put shadow on the limits instead")
	}
	for i, written := range members(config, "pools") {
		pool := p.Config.Pools[i]
		for j, u := range members(written, "upstreams") {
			if u["via"] != nil {
				return fmt.Errorf("take via out of the upstream %s: the manifest sets it, to fit the routes that it writes", pool.Upstreams[j].Name)
			}
			if p.Install == Single && !hasModelInPath(pool, u) {
				return fmt.Errorf("--install single sends a call's headers on before it has seen the body, and the pool %s needs the model from there: use --install pair", pool.Name)
			}
			u["via"] = p.via(accountID(pool.Upstreams[j]))
		}
	}
	return nil
}

// members returns the mappings under a key, which may hold a list of them or just one.
func members(parent object, key string) (list []object) {
	switch value := parent[key].(type) {
	case object:
		list = append(list, value)
	case []any:
		for _, item := range value {
			list = append(list, item.(object)) // the configuration has been checked
		}
	}
	return list
}

// hasModelInPath reports an upstream of Google's API, of Bedrock's, or of Azure's older one.
func hasModelInPath(pool *policy.Pool, written object) bool {
	if pool.API == wire.APIGoogle || pool.API == wire.APIBedrock {
		return true
	}
	text, _ := written["url"].(string)
	base, err := url.Parse(strings.ToLower(text))
	return err == nil && strings.HasSuffix(base.Hostname(), ".azure.com") && slices.Contains([]string{"", "openai"}, strings.Trim(base.Path, "/"))
}
