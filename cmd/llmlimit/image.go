package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/llmlimit/llmlimit/internal/image"
	"github.com/llmlimit/llmlimit/internal/module"
)

type imageOptions struct {
	output, push string
	plainHTTP    bool
}

func newImageCommand() *cobra.Command {
	var o imageOptions
	cmd := &cobra.Command{
		Use:   "image",
		Short: "Write or push the OCI image that Istio and Envoy Gateway fetch",
		Long: `Wraps the module in an OCI image, without Docker. The same module always gives the
same digest. The image holds no policy: that travels in the manifest.

--push uses the credentials of "docker login" or "podman login", and prints a
reference with the digest, for "llmlimit manifest --image". Otherwise the image goes
to a tar file that skopeo, crane and docker read, and its digest is printed.`,
		Example: `  llmlimit image --push registry.example.com/llmlimit
  llmlimit image -o llmlimit-image.tar`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	cmd.Flags().StringVarP(&o.output, "output", "o", "llmlimit-image.tar", "`FILE` to write (- for standard output)")
	cmd.Flags().StringVar(&o.push, "push", "", "push to `REGISTRY/REPOSITORY[:TAG]`; the default tag is the version")
	cmd.Flags().BoolVar(&o.plainHTTP, "plain-http", false, "allow a registry without TLS")
	cmd.MarkFlagsMutuallyExclusive("output", "push")
	return cmd
}

func (o *imageOptions) run(cmd *cobra.Command) error {
	if err := refuseEmptyFlags(cmd); err != nil {
		return err
	}
	if o.output == "-" && isTerminal(cmd.OutOrStdout()) {
		return errors.New("the image is binary: name a file with -o, or redirect the output")
	}
	wasm, err := loadModule(cmd)
	if err != nil {
		return err
	}
	img, err := image.New(wasm, module.Version())
	if err != nil {
		return err
	}
	var result string
	switch {
	case o.push != "":
		result, err = img.Push(cmd.Context(), o.push, o.plainHTTP)
	case o.output == "-":
		return img.WriteTar(cmd.OutOrStdout())
	default:
		result, err = saveImage(img, o.output)
		if err == nil {
			cmd.PrintErrln("llmlimit: wrote", o.output)
		}
	}
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), result)
	}
	return err
}

func saveImage(img *image.Image, file string) (digest string, err error) {
	var tar bytes.Buffer
	if err := img.WriteTar(&tar); err != nil {
		return "", err
	}
	if err := os.WriteFile(file, tar.Bytes(), 0o644); err != nil {
		return "", err
	}
	return img.Digest()
}
