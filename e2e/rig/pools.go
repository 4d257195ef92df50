package rig

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
)

// UpstreamHeader names the upstream that a pool has chosen.
const UpstreamHeader = "x-llmlimit-upstream"

// TeamKey is the key that PoolConfig knows.
const TeamKey = "llmlk_dummy-key-of-the-search-team"

// Vendors are the upstreams whose dummy keys every proxy has in its environment. They are
// fixed, since tests share an Envoy and its VMs.
var Vendors = []string{"east", "west", "north"}

// VendorKey returns the key of one of Vendors.
func VendorKey(name string) string { return "sk-dummy-vendor-key-of-" + name + "-0123456789" }

func vendorVariable(name string) string { return "E2E_KEY_" + strings.ToUpper(name) }

func vendorVariables() (names []string) {
	for _, name := range Vendors {
		names = append(names, vendorVariable(name))
	}
	return names
}

func withVendorKeys() []string {
	env := os.Environ()
	for _, name := range Vendors {
		env = append(env, vendorVariable(name)+"="+VendorKey(name))
	}
	return env
}

// PoolUpstream returns a pool's entry for one of Vendors, on a loopback port.
func PoolUpstream(name string, port int) Object {
	return Object{"name": name, "url": "http://" + Loopback(port) + "/v1", "key_env": vendorVariable(name)}
}

// PoolConfig returns a configuration with one pool for all models, which TeamKey may use.
func PoolConfig(upstreams ...Object) Object {
	digest := sha256.Sum256([]byte(TeamKey))
	return Object{"keys": Object{fmt.Sprintf("sha256:%x", digest[:8]): "search"}, "pools": []Object{{"name": "chat", "upstreams": upstreams}}}
}
