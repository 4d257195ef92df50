// Command packzones repacks the Go toolchain's time zone database for package eval,
// at a quarter of its size. It must import only the standard library.
package main

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"go/build"
	"io/fs"
	"log"
	"os"
	"path/filepath"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: packzones FILE")
	}
	if err := pack(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func pack(path string) error {
	archive, err := zip.OpenReader(filepath.Join(build.Default.GOROOT, "lib", "time", "zoneinfo.zip"))
	if err != nil {
		return err
	}
	defer func() { _ = archive.Close() }()
	var zones []byte
	for _, file := range archive.File {
		data, err := fs.ReadFile(archive, file.Name)
		if err != nil {
			return err
		}
		zones = append(append(zones, file.Name...), 0)
		zones = append(binary.LittleEndian.AppendUint32(zones, uint32(len(data))), data...)
	}
	var packed bytes.Buffer
	w, err := flate.NewWriter(&packed, flate.BestCompression)
	if err != nil {
		return err
	}
	_, err = w.Write(zones)
	return errors.Join(err, w.Close(), os.WriteFile(path, packed.Bytes(), 0o644))
}
