// Package image wraps the module in the OCI image that Istio and Envoy Gateway fetch:
// one gzipped layer that holds plugin.wasm. Equal modules give equal bytes. The module
// must not import this package.
package image

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/llmlimit/llmlimit/internal/archive"
)

// Image is the filter as an image.
type Image struct {
	image v1.Image
	layer []byte
	// tag is the version as a tag, which cannot have a plus.
	tag string
}

// New wraps a module.
func New(wasm []byte, version string) (*Image, error) {
	if !bytes.HasPrefix(wasm, []byte("\x00asm")) {
		return nil, errors.New("the module is not WebAssembly")
	}
	var packed bytes.Buffer
	if err := archive.TarGzip(&packed, archive.File{Name: "plugin.wasm", Content: wasm}); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(static.NewLayer(packed.Bytes(), types.OCILayer).Compressed, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	// Docker loads only images for its own system. Nothing that fetches a module looks.
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: "wasm", RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Labels: map[string]string{
			"org.opencontainers.image.title":    "llmlimit",
			"org.opencontainers.image.version":  version,
			"org.opencontainers.image.licenses": "Apache-2.0",
		}},
	})
	if err != nil {
		return nil, err
	}
	image, err := mutate.AppendLayers(mutate.ConfigMediaType(mutate.MediaType(base, types.OCIManifestSchema1), types.OCIConfigJSON), layer)
	return &Image{image, packed.Bytes(), strings.ReplaceAll(version, "+", "_")}, err
}

// Digest is that of the manifest, by which a registry knows the image.
func (i *Image) Digest() (string, error) {
	digest, err := i.image.Digest()
	return digest.String(), err
}

// WriteTar writes an OCI layout, with the further manifest that `docker load` and crane read.
func (i *Image) WriteTar(w io.Writer) error {
	descriptor, descriptorErr := partial.Descriptor(i.image)
	manifest, manifestErr := i.image.Manifest()
	rawManifest, rawErr := i.image.RawManifest()
	config, err := i.image.RawConfigFile()
	if err = errors.Join(err, descriptorErr, manifestErr, rawErr); err != nil {
		return err
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	descriptor.Annotations = map[string]string{"org.opencontainers.image.ref.name": i.tag}
	index, indexErr := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{*descriptor}})
	docker, err := json.Marshal(tarball.Manifest{{
		Config: blob(manifest.Config), RepoTags: []string{"llmlimit:" + i.tag}, Layers: []string{blob(manifest.Layers[0])},
	}})
	if err = errors.Join(err, indexErr); err != nil {
		return err
	}
	return archive.Tar(w,
		archive.File{Name: "oci-layout", Content: []byte(`{"imageLayoutVersion":"1.0.0"}`)},
		archive.File{Name: "index.json", Content: index},
		archive.File{Name: "manifest.json", Content: docker},
		archive.File{Name: blob(*descriptor), Content: rawManifest},
		archive.File{Name: blob(manifest.Config), Content: config},
		archive.File{Name: blob(manifest.Layers[0]), Content: i.layer})
}

// Push sends the image to a registry, with the credentials of `docker login`, and returns a
// reference that pins it. The tag is the version unless target has one. plainHTTP allows
// a registry without TLS, as one on a loopback or private address always is.
func (i *Image) Push(ctx context.Context, target string, plainHTTP bool) (string, error) {
	options := []name.Option{name.WithDefaultTag(i.tag), name.WithDefaultRegistry("")}
	if plainHTTP {
		options = append(options, name.Insecure)
	}
	// The target is not quoted, since it may hold a password. With no registry it would go to Docker Hub unasked.
	tag, err := name.NewTag(strings.TrimPrefix(target, "oci://"), options...)
	if err != nil || tag.RegistryStr() == "" {
		return "", errors.New("--push takes a registry, a repository in lower case and maybe a tag, as in registry.example.com/llmlimit:v1")
	}
	err = remote.Write(tag, i.image, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	var refusal *transport.Error
	if errors.As(err, &refusal) && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		return "", fmt.Errorf("%s refused the push; log in to it with docker, podman or crane: %w", tag.RegistryStr(), err)
	}
	if err != nil {
		return "", fmt.Errorf("pushing to %s: %w", tag.RegistryStr(), err)
	}
	digest, err := i.Digest()
	return tag.Name() + "@" + digest, err
}
