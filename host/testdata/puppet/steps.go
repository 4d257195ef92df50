package main

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"
)

var (
	kinds = map[string]uint32{
		"q": 0, "r": 1, "qh": 0, "qt": 1, "rh": 2, "rt": 3, "counter": 0, "gauge": 1, "histogram": 2,
	}
	calls int
)

func number(text string) uint32 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return uint32(n)
}

// failure names a status other than Ok.
func failure(status uint32) string { return strings.TrimPrefix(statusName(status), "Ok") }

func shown(value string) string { return "<" + value + ">" }

// take takes one step, and returns what to note of it.
func (s *stream) take(w []string) string {
	switch w[0] {
	case "return":
		s.verdict = number(w[1])
	case "resume":
		return failure(continueStream(kinds[w[1]]))
	case "close":
		return failure(closeStream(0))
	case "reply": // STATUS, then header names and values
		return failure(sendLocalResponse(number(w[1]), "by puppet", "local", pairs(w[2:]), -1))
	case "wait": // until a tick, in milliseconds
		s.root.waiting = append(s.root.waiting, s)
		setTickPeriod(number(w[1]))
	case "get":
		return shown(result(getHeader(kinds[w[1]], w[2], &address, &size)))
	case "pairs":
		return shown(failure(getPairs(kinds[w[1]], &address, &size)) + strconv.FormatBool(size > 4))
	case "set":
		return failure(replaceHeader(kinds[w[1]], w[2], strings.ReplaceAll(w[3], `\n`, "\n")))
	case "add":
		return failure(addHeader(kinds[w[1]], w[2], w[3]))
	case "remove":
		return failure(removeHeader(kinds[w[1]], w[2]))
	case "read":
		return shown(result(getBuffer(kinds[w[1]], 0, 1<<20, &address, &size)))
	case "write": // SIDE START LENGTH TEXT
		return failure(setBuffer(kinds[w[1]], number(w[2]), number(w[3]), strings.Join(w[4:], " ")))
	case "property":
		return shown(property(w[1]))
	case "integer":
		value := property(w[1])
		if value != "NotFound" {
			value = strconv.Itoa(int(binary.LittleEndian.Uint64([]byte(value))))
		}
		return shown(value)
	case "keep":
		return failure(setProperty(w[1], w[2]))
	default:
		return s.takeOutsideHTTP(w)
	}
	return ""
}

func property(path string) string {
	return result(getProperty(strings.ReplaceAll(path, "/", "\x00"), &address, &size))
}

func (s *stream) takeOutsideHTTP(w []string) string {
	switch w[0] {
	case "load":
		return shown(result(getShared(w[1], &address, &size, &s.cas)))
	case "store": // KEY VALUE CAS, where "loaded" is the last load's
		cas := number(w[3])
		if w[3] == "loaded" {
			cas = s.cas
		}
		return statusName(setShared(w[1], w[2], cas))
	case "increment", "record": // KIND NAME VALUE
		var id uint32
		defineMetric(kinds[w[1]], strings.NewReplacer("=", "=.=", "|", ";.;").Replace(w[2]), &id)
		if w[0] == "record" {
			return statusName(recordMetric(id, int64(number(w[3]))))
		}
		return statusName(incrementMetric(id, int64(int32(number(w[3])))))
	case "count": // the VM's calls
		calls++
		return shown(strconv.Itoa(calls))
	case "configuration":
		return shown(s.root.configuration)
	case "environment":
		return shown(strings.Join(os.Environ(), "|"))
	case "clocks":
		return shown(time.Now().UTC().Format(time.TimeOnly) + " " + time.Since(started).String())
	case "random":
		return shown(strconv.FormatUint(rand.Uint64(), 16))
	case "panic":
		panic("told to panic")
	case "misallocate":
		onAllocate = func() { setTickPeriod(1) }
	default:
		panic("unknown step " + w[0])
	}
	return ""
}

var started = time.Now()
