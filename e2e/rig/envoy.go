package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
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
		"--disable-hot-restart", "--drain-time-s", "1", "--log-level", "warn")
	cmd.Dir = Path()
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
	request, err := http.NewRequest(method, "http://"+e.adminAddress+path, nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("admin %s: %s", path, response.Status)
	}
	return string(body), err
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
		var list struct {
			Listeners []struct {
				Name    string
				Address struct {
					Socket struct {
						Port int `json:"port_value"`
					} `json:"socket_address"`
				} `json:"local_address"`
			} `json:"listener_statuses"`
		}
		if page, err := e.Admin("/listeners?format=json"); err != nil || json.Unmarshal([]byte(page), &list) != nil {
			return false
		}
		for _, l := range list.Listeners {
			if l.Name == listener {
				port = l.Address.Socket.Port
			}
		}
		return port != 0
	})
	if err != nil {
		return "", err
	}
	return "http://" + Loopback(port), e.AwaitPort(port)
}
