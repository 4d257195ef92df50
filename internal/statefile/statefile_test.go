package statefile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/tablerow"
)

const root, row = "llmlimit/1/default/", "llmlimit/1/default/limits/\x2f\x00\x00\x00"

func entry(id uint64, expiry time.Duration) []byte {
	return tablerow.Append(nil, [2]uint64{id, 1}, expiry, 1, []byte("use"))
}

func mustOpen(t *testing.T, path string) *File {
	t.Helper()
	f, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func TestOnlyWhatIsLiveIsSaved(t *testing.T) {
	path, wall := filepath.Join(t.TempDir(), "state"), time.Unix(1_800_000_000, 0)
	f := mustOpen(t, path)
	live, waiting := entry(7, time.Hour), entry(0, time.Hour)
	changed := map[string][]byte{root: []byte("root"), row: bytes.Join([][]byte{entry(5, time.Second), live, waiting}, nil), row + "x": entry(6, time.Second)}
	if err := f.Save(changed, time.Minute, wall); err != nil || f.Close() != nil {
		t.Fatal(err)
	}
	got := mustOpen(t, path).Contents
	if want := (&Contents{time.Minute, wall, map[string][]byte{root: []byte("root"), row: live}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if later, earlier := got.UptimeAt(wall.Add(time.Hour)), got.UptimeAt(wall.Add(-time.Hour)); later != 61*time.Minute || earlier != time.Minute {
		t.Errorf("the clock goes on from %v an hour later, and from %v if the wall clock was set back", later, earlier)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("the file's mode is %v", info.Mode())
	}
}

func TestWhichKeysAreKept(t *testing.T) {
	for key, want := range map[string]bool{root: true, row: true, root + "histories/\xff\n\xfe\x00": true, root + "leases/0000": false, root + "beats/0000": false, "llmlimit/incumbent/a": false} {
		if Keeps([]byte(key)) != want {
			t.Errorf("%q: want %v", key, want)
		}
	}
}

func sample() []byte {
	return (&Contents{time.Minute, time.Unix(1, 0), map[string][]byte{root: []byte("root"), row: entry(7, time.Hour)}}).appendTo(nil)
}

func TestADamagedFileIsAnErrorAndIsLeftAlone(t *testing.T) {
	whole := sample()
	damaged := map[string]string{"": "is empty", "limits: []\n": "not a state file", "llmlimit state 2\n": "has format 2", string(whole) + "\n": "damaged"}
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 0x10
		damaged[string(flipped)], damaged[string(whole[:i+1])] = "", ""
	}
	delete(damaged, string(whole))
	path := filepath.Join(t.TempDir(), "state")
	for text, want := range damaged {
		_ = os.WriteFile(path, []byte(text), 0o600)
		_, err := Open(path)
		if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "cannot use") || string(after) != text {
			t.Fatalf("%q gave %v, and is now %q", text, err, after)
		}
	}
}

func TestAFileIsLockedUnderEachOfItsNames(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "state"), filepath.Join(dir, "link")
	_ = os.Symlink("state", link)
	f := mustOpen(t, link)
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a second process got %v", err)
	}
	if err := f.Save(nil, 0, time.Now()); err != nil {
		t.Fatal(err)
	}
	if target, _ := os.Readlink(link); target != "state" {
		t.Error("the link was replaced")
	}
}

func FuzzDecode(f *testing.F) {
	whole := sample()
	f.Add(whole[:len(whole)-crc32.Size])
	f.Fuzz(func(t *testing.T, body []byte) {
		c, err := decode(binary.BigEndian.AppendUint32(bytes.Clone(body), crc32.Checksum(body, checksums)))
		if err != nil {
			return
		}
		if again, err := decode(c.appendTo(nil)); err != nil || !reflect.DeepEqual(again, c) {
			t.Errorf("%v was read again as %v, %v", c, again, err)
		}
		c.dropExpired()
	})
}
