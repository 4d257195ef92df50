package statetest

import (
	"fmt"
	"hash/crc32"
	"reflect"
	"testing"
)

// Frozen fails the test if a stored record differs from its fingerprints.
//
// layout covers the size, and the type at each offset. names covers the fields' names in
// their order, which shows if two fields of one type have changed places.
func Frozen(t *testing.T, record any, layout, names string) {
	t.Helper()
	kind := reflect.TypeOf(record)
	var d description
	d.add(t, kind, "", 0)
	if got := fmt.Sprintf("%d bytes, %08x", kind.Size(), crc32.ChecksumIEEE(d.layout)); got != layout {
		t.Errorf("the layout of %v is now %q, and was %q. Running proxies keep such records across an upgrade, "+
			"so a release that changes one needs a new layout in plugin/internal/state/space.go", kind, got, layout)
	}
	if got := fmt.Sprintf("%08x", crc32.ChecksumIEEE(d.names)); got != names {
		t.Errorf("the names in %v are now %q, and were %q. If each field has kept its place and meaning, "+
			"change the test alone: a new layout would empty users' tables", kind, got, names)
	}
}

type description struct{ layout, names []byte }

func (d *description) add(t *testing.T, kind reflect.Type, name string, offset uintptr) {
	switch kind.Kind() {
	case reflect.Struct:
		for field := range kind.Fields() {
			d.add(t, field.Type, field.Name, offset+field.Offset)
		}
	case reflect.Array:
		for i := range kind.Len() {
			d.add(t, kind.Elem(), name, offset+uintptr(i)*kind.Elem().Size())
		}
	case reflect.Pointer, reflect.String, reflect.Slice, reflect.Map, reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		t.Errorf("a stored record has a %v, which points into one VM's memory", kind)
	default:
		d.layout = fmt.Appendln(d.layout, offset, kind.Kind())
		d.names = fmt.Appendln(d.names, name)
	}
}
