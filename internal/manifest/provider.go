package manifest

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// provider is a host to which the mesh originates TLS.
type provider struct {
	host string
	port int
	// account, if given, stands for host in our names, since a pool can have several accounts at one host.
	account string
}

// tlsHost is a name of our own for the provider. Istio lets the oldest or nearest
// object for a host hide the others, and a mesh has none for this one.
func (p provider) tlsHost() string { return cmp.Or(p.account, p.host) + ".llmlimit.internal" }

// serviceName is the name that applications call, such as llmlimit-api-openai-com.
// It does not follow --name, so that an egress gateway can know it.
func (p provider) serviceName() string {
	// Hyphens are doubled, since two hosts that shared a Service would get each other's API keys.
	name := "llmlimit-" + strings.NewReplacer("-", "--", ".", "-").Replace(p.host)
	if len(name) <= dnsLabel.longest {
		return name
	}
	digest := sha256.Sum256([]byte(p.host))
	suffix := fmt.Sprintf("-%x", digest[:4])
	return name[:dnsLabel.longest-len(suffix)] + suffix
}

// signsHost reports whether the provider's SDKs may sign the host that they call, as AWS's do.
func (p provider) signsHost() bool {
	return strings.Contains(p.host+".", ".amazonaws.com.") || strings.HasSuffix(p.host, ".api.aws")
}

func parseProviders(addresses []string) (providers []provider, err error) {
	for _, address := range splitAll(addresses) {
		p, err := parseProvider(address)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(providers, func(earlier provider) bool { return earlier.host == p.host }) {
			return nil, fmt.Errorf("--tls gives %s twice", p.host)
		}
		providers = append(providers, p)
	}
	return providers, nil
}

// parseProvider reads HOST or HOST:PORT, or takes them from a pasted base URL.
func parseProvider(address string) (provider, error) {
	host, port := strings.ToLower(address), 443
	if rest, isURL := strings.CutPrefix(host, "https://"); isURL {
		host, _, _ = strings.Cut(rest, "/")
	}
	if strings.Contains(host, "@") {
		return provider{}, errors.New("--tls must not hold a user or password")
	}
	if name, digits, found := strings.Cut(host, ":"); found {
		number, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || number == 0 {
			return provider{}, errors.New("--tls must be HOST or HOST:PORT, such as api.openai.com")
		}
		host, port = name, int(number)
	}
	if err := dnsName.check("--tls", host); err != nil {
		return provider{}, err
	}
	if !strings.Contains(host, ".") || net.ParseIP(host) != nil {
		return provider{}, fmt.Errorf("--tls %q must be a full host name, such as api.openai.com", host)
	}
	return provider{host: host, port: port}, nil
}
