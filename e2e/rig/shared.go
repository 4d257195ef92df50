package rig

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// V8 takes seconds to compile the module, so tests share an Envoy. Each adds its own
// listener and cluster through files that Envoy watches, as a control plane would.
type sharedEnvoy struct {
	*Envoy
	dir string

	mu                  sync.Mutex
	listeners, clusters map[string]Object
}

type sharedKey struct {
	binary  Binary
	workers int
	group   string
}

// started is the outcome of a start. A failed one is not tried again.
type started struct {
	envoy *sharedEnvoy
	err   error
}

var (
	sharedMu sync.Mutex
	shared   = map[sharedKey]started{}
)

func sharedFor(key sharedKey) (*sharedEnvoy, error) {
	sharedMu.Lock()
	defer sharedMu.Unlock()
	s, ok := shared[key]
	if !ok {
		s.envoy, s.err = startShared(key)
		shared[key] = s
	}
	return s.envoy, s.err
}

// StopShared ends the Envoys that Start has started. TestMain must call it.
func StopShared() {
	sharedMu.Lock()
	defer sharedMu.Unlock()
	for _, s := range shared {
		if s.err == nil {
			s.envoy.Stop()
			_ = os.RemoveAll(s.envoy.dir)
		}
	}
}

func startShared(key sharedKey) (*sharedEnvoy, error) {
	dir, err := os.MkdirTemp("", "llmlimit-e2e-")
	if err != nil {
		return nil, err
	}
	s := &sharedEnvoy{dir: dir, listeners: map[string]Object{}, clusters: map[string]Object{}}
	// This listener is never called. It keeps the compiled module alive between tests.
	const keeper = "keeper"
	bootstrap := With(Bootstrap(Listener{Name: keeper, Filters: Flag.Filters(keeper, nil)}, Object{"name": keeper}), Object{
		"node":              Object{"id": "e2e", "cluster": "e2e"},
		"dynamic_resources": Object{"lds_config": watch(filepath.Join(dir, listenersFile)), "cds_config": watch(filepath.Join(dir, clustersFile))},
	})
	if err = errors.Join(s.publishClusters(), s.publishListeners()); err == nil {
		s.Envoy, err = key.binary.Start(dir, bootstrap, key.workers)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

const listenersFile, clustersFile = "listeners.json", "clusters.json"

func (s *sharedEnvoy) publishListeners() error {
	return s.publish(listenersFile, "listener.v3.Listener", s.listeners)
}

func (s *sharedEnvoy) publishClusters() error {
	return s.publish(clustersFile, "cluster.v3.Cluster", s.clusters)
}

// publish replaces a file by renaming, which is the only change that Envoy notices.
func (s *sharedEnvoy) publish(file, message string, resources map[string]Object) error {
	list := []Object{}
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		list = append(list, With(resources[name], Object{"@type": "type.googleapis.com/envoy.config." + message}))
	}
	next := filepath.Join(s.dir, "next")
	if err := os.WriteFile(next, []byte(JSON(Object{"resources": list})), 0o600); err != nil {
		return err
	}
	return os.Rename(next, filepath.Join(s.dir, file))
}

// add starts a listener and its clusters, and returns the listener's URL.
func (s *sharedEnvoy) add(l Listener, clusters ...Object) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range clusters {
		s.clusters[c["name"].(string)] = c
	}
	if err := s.publishClusters(); err != nil {
		return "", err
	}
	err := s.await("add cluster "+l.Name, func() bool {
		page, _ := s.Admin("/clusters")
		return !slices.ContainsFunc(clusters, func(c Object) bool { return !strings.Contains(page, c["name"].(string)+"::127.0.0.1") })
	})
	if err != nil {
		return "", err
	}
	if err := s.update(func() { s.listeners[l.Name] = l.Object() }); err != nil {
		delete(s.listeners, l.Name)
		return "", err
	}
	return s.URL(l.Name)
}

// remove drops a listener. Its cluster stays, since the listener drains for a while.
func (s *sharedEnvoy) remove(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.update(func() { delete(s.listeners, name) })
}

// update changes the listeners, and waits until Envoy has accepted or rejected them.
func (s *sharedEnvoy) update(change func()) error {
	counts := func() (accepted, rejected int) {
		accepted, _ = s.Stat(`^listener_manager\.lds\.update_success$`)
		rejected, _ = s.Stat(`^listener_manager\.lds\.update_(rejected|failure)$`)
		return accepted, rejected
	}
	accepted, rejected := counts()
	logged := len(s.Log())
	change()
	if err := s.publishListeners(); err != nil {
		return err
	}
	failed := false
	err := s.await("read its listeners", func() bool {
		a, r := counts()
		failed = r > rejected
		return a > accepted || failed
	})
	if failed {
		return fmt.Errorf("the listener was rejected:\n%s", s.Log()[logged:])
	}
	return err
}
