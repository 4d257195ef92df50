package rig

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Binary is an Envoy program.
type Binary struct{ Name, Path string }

// Envoys returns the Envoys to test, oldest first: the one that $ENVOY names, or else the pinned ones.
func Envoys() []Binary {
	if path := os.Getenv("ENVOY"); path != "" {
		return []Binary{{"envoy", path}}
	}
	pins, _ := filepath.Glob(Path("e2e", "pins", "envoy-*.txt"))
	if len(pins) == 0 {
		panic("e2e/pins names no Envoy")
	}
	var binaries []Binary
	for _, pin := range pins {
		name := strings.TrimSuffix(filepath.Base(pin), ".txt")
		binaries = append(binaries, Binary{name, Path(".tools", name, "envoy")})
	}
	return binaries
}

// Oldest returns the oldest Envoy to test.
func Oldest() Binary { return Envoys()[0] }

// Newest returns the newest Envoy to test.
func Newest() Binary { return Envoys()[len(Envoys())-1] }

// Envoy is a running Envoy.
type Envoy struct {
	*Process
	adminAddress string
}

// Start runs Envoy in the repository's root, with its files in dir, and waits until it is ready.
func (b Binary) Start(dir string, bootstrap Object, workers int) (*Envoy, error) {
	config, adminFile := filepath.Join(dir, "envoy.json"), filepath.Join(dir, "admin")
	if err := os.WriteFile(config, []byte(JSON(bootstrap)), 0o600); err != nil {
		return nil, err
	}
	cmd := exec.Command(b.Path, "-c", config, "--concurrency", strconv.Itoa(workers), "--admin-address-path", adminFile,
		"--disable-hot-restart", "--drain-time-s", "1", "--log-level", "warn", "--file-flush-interval-msec", "200")
	cmd.Dir, cmd.Env = Path(), withVendorKeys()
	process, err := Run(cmd, dir)
	if err != nil {
		return nil, err
	}
	e := &Envoy{Process: process}
	err = e.await("start", func() bool {
		address, _ := os.ReadFile(adminFile)
		e.adminAddress = string(address)
		if e.adminAddress == "" {
			return false
		}
		_, err := e.Admin("/ready")
		return err == nil
	})
	if err != nil {
		e.Stop()
		return nil, err
	}
	return e, nil
}

// Admin returns a page of the admin interface.
func (e *Envoy) Admin(path string) (string, error) { return e.admin(http.MethodGet, path) }

func (e *Envoy) admin(method, path string) (string, error) {
	reply := Send("http://"+e.adminAddress, Request{Method: method, Host: e.adminAddress, Path: path})
	if reply.Err == nil && reply.Status != http.StatusOK {
		return reply.Body, fmt.Errorf("admin %s: status %d", path, reply.Status)
	}
	return reply.Body, reply.Err
}

// Stat returns the sum of the counters and gauges whose names match a regular expression.
func (e *Envoy) Stat(pattern string) (int, error) {
	page, err := e.Admin("/stats?filter=" + url.QueryEscape(pattern))
	sum := 0
	for line := range strings.Lines(page) {
		n, _ := strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, ":")+1:])) // a histogram adds 0
		sum += n
	}
	return sum, err
}

// URL waits until the named listener is serving, and returns its address.
func (e *Envoy) URL(listener string) (string, error) {
	port := 0
	err := e.await("add listener "+listener, func() bool {
		page, _ := e.Admin("/listeners?format=json")
		port = int(gjson.Get(page, `listener_statuses.#(name=="`+listener+`").local_address.socket_address.port_value`).Int())
		return port != 0
	})
	if err != nil {
		return "", err
	}
	return "http://" + Loopback(port), e.AwaitPort(port)
}
