package host

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"
)

// WASI's error numbers.
const (
	errBadFile      status = 8
	errFault        status = 21
	errInvalid      status = 28
	errNoSuchCall   status = 52
	errNotSupported status = 58
)

const stdout, stderr = 1, 2

// wasiFunctions are all that Envoy supplies from 1.33 to 1.38.
var wasiFunctions = map[string]hostFunction{
	"args_get":            {"ii", initialising, always(ok)},
	"args_sizes_get":      {"ii", initialising, noStrings},
	"environ_get":         {"ii", initialising, environGet},
	"environ_sizes_get":   {"ii", initialising, environSizes},
	"clock_time_get":      {"iIi", allocating, clockTimeGet},
	"random_get":          {"ii", initialising, randomGet},
	"sched_yield":         {"", initialising, always(ok)},
	"poll_oneoff":         {"iiii", initialising, always(errNoSuchCall)},
	"proc_exit":           {"i", initialising, procExit},
	"path_open":           {"iiiiiIIii", initialising, always(errNoSuchCall)},
	"fd_write":            {"iiii", allocating, fdWrite},
	"fd_read":             {"iiii", initialising, always(errNoSuchCall)},
	"fd_seek":             {"iIii", initialising, always(ok)},
	"fd_close":            {"i", initialising, always(ok)},
	"fd_fdstat_get":       {"ii", initialising, fdStatGet},
	"fd_fdstat_set_flags": {"ii", initialising, always(errNoSuchCall)},
	"fd_prestat_get":      {"ii", initialising, always(errBadFile)},
	"fd_prestat_dir_name": {"iii", initialising, always(errNoSuchCall)},
}

func always(s status) func(*vm, []uint64) status {
	return func(*vm, []uint64) status { return s }
}

func noStrings(v *vm, args []uint64) status {
	if v.putWord(args[0], 0) != ok || v.putWord(args[1], 0) != ok {
		return errFault
	}
	return ok
}

func environSizes(v *vm, args []uint64) status {
	env, size := v.env, 0
	for name, value := range env {
		size += len(name) + len("=") + len(value) + len("\x00")
	}
	if v.putWord(args[0], uint32(len(env))) != ok || v.putWord(args[1], uint32(size)) != ok {
		return errFault
	}
	return ok
}

func environGet(v *vm, args []uint64) status {
	env, pointerAt, textAt := v.env, args[0], uint32(args[1])
	for _, name := range slices.Sorted(maps.Keys(env)) {
		text := name + "=" + env[name] + "\x00"
		if v.putWord(pointerAt, textAt) != ok || !v.memory.WriteString(textAt, text) {
			return errFault
		}
		pointerAt, textAt = pointerAt+4, textAt+uint32(len(text))
	}
	return ok
}

// uptime is the monotonic clock's first reading. Go's runtime rejects zero, and
// a filter must not assume that the clock starts with it.
const uptime = 1000 * time.Hour

func clockTimeGet(v *vm, args []uint64) status {
	const realtime, monotonic = 0, 1
	var nanoseconds int64
	switch args[0] {
	case realtime:
		nanoseconds = v.worker.clock.wall().UnixNano()
	case monotonic:
		nanoseconds = int64(uptime + v.worker.clock.elapsed())
	default:
		return errNotSupported
	}
	if !v.memory.WriteUint64Le(uint32(args[2]), uint64(nanoseconds)) {
		return errFault
	}
	return ok
}

func randomGet(v *vm, args []uint64) status {
	const maxBytes = 64 << 10
	if args[1] > maxBytes {
		return errInvalid
	}
	out, valid := v.bytes(args[0], args[1])
	if !valid {
		return errFault
	}
	for i := range out {
		out[i] = byte(v.worker.random.Uint64())
	}
	return ok
}

func procExit(_ *vm, args []uint64) status { panic(fmt.Errorf("exit status %d", args[0])) }

func fdWrite(v *vm, args []uint64) status {
	fd, vectors, count, writtenAt := args[0], args[1], args[2], args[3]
	if fd != stdout && fd != stderr {
		return errBadFile
	}
	var written uint32
	for i := range count {
		vector, valid := v.bytes(vectors+8*i, 8)
		if !valid {
			return errFault
		}
		data, valid := v.memory.Read(binary.LittleEndian.Uint32(vector), binary.LittleEndian.Uint32(vector[4:]))
		if !valid {
			return errFault
		}
		v.print(fd, data)
		written += uint32(len(data))
	}
	if v.putWord(writtenAt, written) != ok {
		return errFault
	}
	return ok
}

func fdStatGet(v *vm, args []uint64) status {
	if args[0] != stdout && args[0] != stderr {
		return errBadFile
	}
	const rightToWrite = 64
	v.memory.Write(uint32(args[1]), []byte{8: rightToWrite, 23: 0})
	return ok
}
