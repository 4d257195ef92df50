package manifest

import (
	"cmp"
	"errors"
	"strings"
)

func (k *Kubernetes) secretName() string { return cmp.Or(k.Secret, k.name()+"-keys") }

func (k *Kubernetes) checkPoolFlags() (err error) {
	switch {
	case k.Secret != "" && len(k.keyVariables()) == 0:
		err = errors.New("--secret has no use unless an upstream of a pool has key_env")
	case k.Host != "" && !k.hasPools():
		err = errors.New("--host has no use unless the configuration has pools")
	}
	return errors.Join(err, dnsName.checkIfGiven("--secret", k.Secret), dnsName.checkIfGiven("--host", k.Host))
}

// keyEnvironment is the env of a proxy's container. Each variable comes from the Secret's entry of the same name.
func (k *Kubernetes) keyEnvironment() (env []object) {
	for _, name := range k.keyVariables() {
		env = append(env, object{"name": name, "valueFrom": nest("secretKeyRef", object{"name": k.secretName(), "key": name})})
	}
	return env
}

// noteSecret says where the keys must be, and who can then read them.
func (k *Kubernetes) noteSecret(m *Manifest, how string) {
	if names := k.keyVariables(); len(names) > 0 {
		m.note("put %s in the Secret %s, beside the proxy's pods. %s. Whoever can run a pod or add a filter there can read the keys",
			strings.Join(names, ", "), k.secretName(), how)
	}
}
