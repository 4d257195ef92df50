package mesh

import (
	"archive/tar"
	"compress/gzip"
	"io"
	"log"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

var registryAddress = sync.OnceValue(func() string {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	atExit <- server.Close
	return server.Listener.Addr().String()
})

// push returns the reference of the image that a program makes.
func push(t testing.TB, program, repository string) string {
	t.Helper()
	return strings.TrimSpace(run(t, exec.Command(program, "image", "--push", registryAddress()+"/"+repository), ""))
}

func skopeoCopy(t testing.TB, from, to string) {
	t.Helper()
	run(t, debian("skopeo", "--insecure-policy", "--tmpdir", t.TempDir(), "copy", "--src-tls-verify=false", "--dest-tls-verify=false", "--src-no-creds", "--dest-no-creds", from, to), "")
}

// skopeo takes a tag or a digest, and not both.
var tagBeforeDigest = regexp.MustCompile(`:[^:/]+@`)

// pull fetches an oci:// URL with skopeo, and takes the module out as Istio's agent
// does: it is plugin.wasm in the last layer, which must be a gzipped OCI one.
func pull(t testing.TB, url string) string {
	t.Helper()
	dir := t.TempDir()
	skopeoCopy(t, "docker://"+tagBeforeDigest.ReplaceAllString(strings.TrimPrefix(url, "oci://"), "@"), "dir:"+dir)
	image := gjson.Parse(read(t, filepath.Join(dir, "manifest.json")))
	layer := image.Get("layers.@reverse.0")
	if image.Get("mediaType").Str != "application/vnd.oci.image.manifest.v1+json" || layer.Get("mediaType").Str != "application/vnd.oci.image.layer.v1.tar+gzip" {
		t.Fatalf("Istio would not read %s", image)
	}
	unzipped, err := gzip.NewReader(strings.NewReader(read(t, filepath.Join(dir, strings.TrimPrefix(layer.Get("digest").Str, "sha256:")))))
	must(t, err)
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		must(t, err)
		if filepath.Base(header.Name) == "plugin.wasm" {
			wasm, err := io.ReadAll(files)
			must(t, err)
			return string(wasm)
		}
	}
}

func TestTheImageComesBackWhole(t *testing.T) {
	built := read(t, rig.Path("build", "llmlimit.wasm"))
	pushed := push(t, rig.Path("build", "llmlimit"), "pushed")
	if pull(t, pushed) != built {
		t.Error("the pushed image has another module")
	}
	file := filepath.Join(t.TempDir(), "image.tar")
	digest := strings.TrimSpace(run(t, llmlimit("image", "-o", file), ""))
	if !strings.HasSuffix(pushed, "@"+digest) {
		t.Errorf("the file has the digest %s, and the push %s", digest, pushed)
	}
	copied := registryAddress() + "/copied"
	skopeoCopy(t, "oci-archive:"+file, "docker://"+copied+":v1")
	if pull(t, copied+"@"+digest) != built {
		t.Error("the file has another module")
	}
	// As `docker load` reads it.
	skopeoCopy(t, "docker-archive:"+file, "dir:"+t.TempDir())
}
