package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/document"
)

const dummyVendorKey = "sk-dummy-vendor-0123456789abcdef"

// newTeamKey returns a key, and the section of a configuration that knows it.
func newTeamKey(t *testing.T) (key, section string) {
	t.Helper()
	out, _, err := runCommand(t, "", "key", "--new")
	if err != nil {
		t.Fatal(err)
	}
	key, section, _ = strings.Cut(out, "\n")
	return key, section
}

func TestKeyNew(t *testing.T) {
	key, section := newTeamKey(t)
	other, _ := newTeamKey(t)
	digest, _, err := runCommand(t, key, "key")
	if err != nil || key == other || !document.HasCredentialPrefix(key) || !strings.Contains(section, strings.TrimSpace(digest)) {
		t.Errorf("got %q with %q, then %q; its digest is %q, %v", key, section, other, digest, err)
	}
}

func poolWith(first, second, variable string) string {
	return fmt.Sprintf(`pools:
  - name: chat
    match: {model: gpt-4o}
    upstreams:
      - {name: first, url: "%s/v1", key_env: VENDOR_KEY}
      - {name: second, url: "%s/v1", key_env: %s, tier: 2, via: second.invalid}
`, first, second, variable)
}

func TestServeFrontsAPool(t *testing.T) {
	t.Setenv("VENDOR_KEY", dummyVendorKey)
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer broken.Close()
	working := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Header.Get("authorization") == "Bearer "+dummyVendorKey)
	}))
	defer working.Close()
	key, keys := newTeamKey(t)
	inFolderWith(t, map[string]string{"c.yaml": keys + poolWith(broken.URL, working.URL, "VENDOR_KEY")})
	url, log := startServe(t, "--config", "c.yaml")
	expect := func(key, model, want string) {
		t.Helper()
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(`{"model":"`+model+`","messages":[]}`))
		r.Header.Set("authorization", "Bearer "+key)
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = response.Body.Close() }()
		body, _ := io.ReadAll(response.Body)
		if got := fmt.Sprintf("%d %s %s", response.StatusCode, response.Header.Get("x-llmlimit-upstream"), body); !strings.HasPrefix(got, want) {
			t.Errorf("%s got %q, want %q", model, got, want)
		}
	}
	expect(key, "gpt-4o", "200 second true") // though this client never retries
	expect(key, "other", "404")
	expect("stranger", "gpt-4o", "401")

	writeFiles(t, map[string]string{"c.yaml": keys + poolWith(broken.URL, working.URL, "UNSET_KEY")})
	if cause := log.await(t, "keeping the old configuration:"); !strings.Contains(cause, "pools[0].upstreams[1].key_env") {
		t.Errorf("the log gives the cause as %q", cause)
	}
	expect(key, "gpt-4o", "200 second true")
	_, diagnostics, err := runCommand(t, "", "serve", "--listen", "0", "--config", "c.yaml")
	if text := fmt.Sprint(diagnostics, err); !strings.Contains(fmt.Sprint(err), "pools[0].upstreams[1].key_env") || strings.Contains(text, dummyVendorKey) {
		t.Errorf("a start without the variable gave %s", text)
	}
}

func TestServeKeepsPoolsApartFromTheSimulation(t *testing.T) {
	inFolderWith(t, map[string]string{"c.yaml": "{}"})
	_, log := startServe(t, "--config", "c.yaml")
	writeFiles(t, map[string]string{"c.yaml": `pools: [{name: chat, upstreams: [{name: a, url: "http://127.0.0.1:1/v1"}]}]`})
	log.await(t, "keeping the old configuration: start serve again")
}
