// Package sockets tests WebSockets and gRPC with real clients, in Envoy and through serve. Codex calls
// home whatever its settings, so the tests run in a network namespace that has only loopback.
package sockets

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

const isolated = "LLMLIMIT_ISOLATED"

func TestMain(m *testing.M) {
	if os.Getenv(isolated) == "" {
		runIsolated()
		return
	}
	if err := raiseLoopback(); err != nil {
		log.Fatal(err)
	}
	defer rig.StopShared()
	m.Run()
}

func runIsolated() {
	again := exec.Command(os.Args[0], os.Args[1:]...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), isolated+"=1"), os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if a := again.SysProcAttr; os.Getuid() != 0 { // only root can make one, which anyone is in a user namespace
		a.Cloneflags |= syscall.CLONE_NEWUSER
		a.UidMappings, a.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	if err := again.Run(); err != nil {
		log.Fatalf("the tests, in a network namespace of their own: %v", err)
	}
}

func raiseLoopback() error {
	socket, socketErr := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	request, requestErr := unix.NewIfreq("lo")
	if err := errors.Join(socketErr, requestErr); err != nil {
		return err
	}
	defer unix.Close(socket)
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

var targets = []rig.Target{{Envoy: rig.Newest(), Install: rig.Flag}, {Envoy: rig.Oldest(), Install: rig.Pair}, rig.Serve}

// each runs the test on every target, in parallel with other tests.
func each(t *testing.T, test func(t *testing.T, target rig.Target)) {
	t.Parallel()
	for _, target := range targets {
		t.Run(target.String(), func(t *testing.T) {
			t.Parallel()
			test(t, target)
		})
	}
}
