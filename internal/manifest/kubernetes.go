package manifest

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

const gatewayAPI = "gateway.networking.k8s.io"

// Kubernetes is what the manifests for a cluster need.
type Kubernetes struct {
	Plugin
	// Namespace is left to kubectl if empty.
	Namespace string
	// Image is an OCI reference, or the URL of the module.
	Image string
	// SHA256 pins an image's manifest, or a URL's module.
	SHA256     string
	PullSecret string
	// Secret holds the vendors' keys, each under the name of its environment variable.
	Secret string
	// Host is the name at which applications call pools on a gateway of the user's own.
	Host string
}

// syntax is a kind of name that Kubernetes knows.
type syntax struct {
	pattern *regexp.Regexp
	longest int
	rule    string
}

const dnsPart = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`

var (
	dnsLabel = syntax{regexp.MustCompile(`^` + dnsPart + `$`), 63,
		`lower-case letters, digits and "-", with a letter or digit at each end`}
	dnsName = syntax{regexp.MustCompile(`^` + dnsPart + `(\.` + dnsPart + `)*$`), 253,
		`lower-case letters, digits, "-" and ".", with a letter or digit at each end`}
	labelText = syntax{regexp.MustCompile(`^[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$`), 63,
		`letters, digits, "-", "_" and ".", with a letter or digit at each end`}
	hexDigest = syntax{regexp.MustCompile(`^[0-9a-f]{64}$`), 64, "64 lower-case hex digits"}
)

// check names the option in its error.
func (s syntax) check(option, text string) error {
	switch {
	case len(text) > s.longest:
		return fmt.Errorf("%s %.70q is longer than %d characters", option, text, s.longest)
	case !s.pattern.MatchString(text):
		return fmt.Errorf("%s %q must be %s", option, text, s.rule)
	}
	return nil
}

func (s syntax) checkIfGiven(option, text string) error {
	if text == "" {
		return nil
	}
	return s.check(option, text)
}

// check also puts the image into the form that Istio and Envoy Gateway read.
func (k *Kubernetes) check() (err error) {
	option := "--name"
	if k.Name == "" {
		option = "without --name, the configuration's name"
	}
	k.SHA256 = strings.TrimPrefix(strings.ToLower(k.SHA256), "sha256:")
	k.Image, err = moduleURL(k.Image)
	if err == nil && k.PullSecret != "" && !k.inRegistry() {
		err = errors.New("--pull-secret is for an image in a registry, and --image is a URL")
	}
	if _, pinned, found := strings.Cut(k.Image, "@sha256:"); found && k.inRegistry() && k.SHA256 != "" && k.SHA256 != pinned {
		err = errors.New("--sha256 differs from the digest in --image, so no proxy could fetch the module: leave it out")
	}
	return errors.Join(err, k.checkPoolFlags(),
		dnsName.check(option, k.name()),
		labelText.check(option, k.name()),
		dnsLabel.checkIfGiven("--namespace", k.Namespace),
		dnsName.checkIfGiven("--pull-secret", k.PullSecret),
		hexDigest.checkIfGiven("--sha256", k.SHA256))
}

// rootID tells the module to pass calls, and not fail them all, in a proxy that starts
// with a configuration that it cannot read. plugin/internal/filter/bypass.go has the other end.
func (k *Kubernetes) rootID() string {
	if k.FailClosed {
		return ""
	}
	return "llmlimit-fail-open"
}

func (k *Kubernetes) inRegistry() bool { return strings.HasPrefix(k.Image, "oci://") }

// localFile matches a path, which would also pass for a reference to Docker Hub.
var localFile = regexp.MustCompile(`^[./]|^[^:]*\.(wasm|tar)$`)

// moduleURL never quotes its argument, which may hold a password.
func moduleURL(image string) (string, error) {
	image = strings.TrimSpace(image)
	if image == "" {
		return "", errors.New("--image is required: `llmlimit image --push REGISTRY/llmlimit` makes one, and prints its reference")
	}
	scheme, rest, isURL := strings.Cut(image, "://")
	if !isURL {
		scheme, rest = "oci", image
	}
	switch scheme {
	case "oci":
		ref, err := name.ParseReference(rest)
		if err != nil || localFile.MatchString(rest) {
			return "", errors.New("--image must be a reference such as registry.example.com/llmlimit:v1, or a URL; `llmlimit image --push` makes one")
		}
		if !strings.Contains(rest, "/") {
			rest = ref.Name() // in oci://llmlimit:v1 the tag would be read as a port
		}
		return "oci://" + rest, nil
	case "http", "https", "file":
		u, err := url.Parse(image)
		if err != nil || u.Path == "" || (u.Host == "") != (scheme == "file") || strings.ContainsAny(image, " \t") {
			return "", errors.New("--image is not a URL such as https://example.com/llmlimit.wasm or file:///opt/llmlimit.wasm")
		}
		if u.User != nil {
			return "", errors.New("--image must not hold a user or password, which the manifest would show")
		}
		return image, nil
	}
	return "", errors.New("--image must start with oci://, https://, http:// or file://, or have no scheme")
}

// resource has labels by which kubectl can find all that one manifest made.
func (k *Kubernetes) resource(apiVersion, kind, name string, spec object) object {
	return object{"apiVersion": apiVersion, "kind": kind, "spec": given(spec), "metadata": given(object{
		"name": name, "namespace": k.Namespace,
		"labels": object{"app.kubernetes.io/name": "llmlimit", "app.kubernetes.io/instance": k.name()},
	})}
}

func addLabel(resource object, key string, value any) {
	resource["metadata"].(object)["labels"].(object)[key] = value
}

// annotate gives a resource its one annotation.
func annotate(resource object, key, value string) {
	resource["metadata"].(object)["annotations"] = object{key: value}
}

// parseLabels reads KEY=VALUE items, which commas may also separate.
func parseLabels(option string, items []string) (object, error) {
	labels := object{}
	for _, item := range splitAll(items) {
		key, value, found := strings.Cut(item, "=")
		if !found {
			return nil, fmt.Errorf("%s %q must be KEY=VALUE", option, item)
		}
		prefix, short, prefixed := strings.Cut(key, "/")
		err := labelText.check(option+" key", key)
		if prefixed {
			err = errors.Join(dnsName.check(option+" key's prefix", prefix), labelText.check(option+" key", short))
		}
		if err = errors.Join(err, labelText.check(option+" value", value)); err != nil {
			return nil, err
		}
		if earlier, seen := labels[key]; seen && earlier != value {
			return nil, fmt.Errorf("%s gives %q two values, so it would select no pod", option, key)
		}
		labels[key] = value
	}
	return labels, nil
}

// splitAll returns the distinct comma-separated parts of items, in order.
func splitAll(items []string) (parts []string) {
	for _, item := range items {
		for part := range strings.SplitSeq(item, ",") {
			part = strings.TrimSpace(part)
			if !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
	}
	return parts
}

func reference(group, kind, name string) object {
	return object{"group": group, "kind": kind, "name": name}
}

// references points at objects of one kind in the Gateway API.
func references(option, kind string, names []string) (refs []object, err error) {
	for _, name := range splitAll(names) {
		err = errors.Join(err, dnsName.check(option, name))
		refs = append(refs, reference(gatewayAPI, kind, name))
	}
	return refs, err
}
