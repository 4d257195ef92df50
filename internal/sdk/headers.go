package sdk

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Try is what a client may say of one request. It does not state a Most or a Timeout of 0.
type Try struct {
	// Number counts from 0, and Most is how many tries there can be.
	Number, Most int
	Timeout      time.Duration
}

// CountsTries reports whether the headers tell a retry from a first try.
func (s SDK) CountsTries() bool { return s.counting != countsNothing && s.counting != wrapsStainless }

// IsLegacyBoto reports whether this is a boto3 that has the old retry mode by default.
func (s SDK) IsLegacyBoto() bool { return s.Name == "boto3" && s.Version.Before(Version{1, 44}) }

// Headers returns those by which the client is known. The zero SDK has none.
func (s SDK) Headers(try Try) [][2]string {
	if s.agent == "" {
		return nil
	}
	h := [][2]string{{"user-agent", s.userAgent()}}
	switch s.counting {
	case wrapsStainless:
		const versionInside = "7.83.0"
		h = append(h, stainlessHeaders("js", versionInside, 0)...)
	case countsAsStainless:
		_, language, _ := strings.Cut(strings.ToLower(strings.TrimSuffix(s.agent, " {V}")), "/")
		h = append(h, stainlessHeaders(language, s.Version.String(), try.Number)...)
		timeout := "x-stainless-timeout"
		if language == "python" {
			timeout = "x-stainless-read-timeout"
		}
		if try.Timeout > 0 {
			h = append(h, [2]string{timeout, strconv.FormatFloat(try.Timeout.Seconds(), 'f', -1, 64)})
		}
	case countsAsGRPC:
		if try.Number > 0 {
			h = append(h, [2]string{"grpc-previous-rpc-attempts", strconv.Itoa(try.Number)})
		}
	case countsAsAWS:
		count := fmt.Sprintf("attempt=%d", try.Number+1)
		if try.Most > 0 {
			count += fmt.Sprintf("; max=%d", try.Most)
		}
		h = append(h, [2]string{"amz-sdk-request", count})
	}
	return h
}

func stainlessHeaders(language, version string, try int) [][2]string {
	return [][2]string{{"x-stainless-lang", language}, {"x-stainless-package-version", version}, {"x-stainless-retry-count", strconv.Itoa(try)}}
}

func (s SDK) userAgent() string {
	agent := s.agent
	if s.IsLegacyBoto() {
		agent = strings.Replace(agent, "#standard", "#legacy", 1)
	} else if s.Name == "dashscope" && !s.Version.Before(Version{2}) {
		agent = "dashscope-sdk-python/{V}"
	}
	return strings.ReplaceAll(agent, "{V}", s.Version.String())
}
