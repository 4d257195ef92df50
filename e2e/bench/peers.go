package main

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// The peers are the cheapest ways found to limit tokens for each key and model in Envoy.
// Both put the model and the usage in dynamic metadata, for Envoy's rate limit filter.
const namespace = "llm"

func metadataPeer(p *proxy) (rig.Listener, error) {
	rule := func(key, kind string, path ...string) rig.Object {
		var selectors []rig.Object
		for _, member := range path {
			selectors = append(selectors, rig.Object{"key": member})
		}
		return rig.Object{"selectors": selectors, "on_present": rig.Object{"metadata_namespace": namespace, "key": key, "type": kind}}
	}
	tokens := rule("tokens", "NUMBER", "usage", "total_tokens")
	parser := rig.Typed("content_parsers.json.v3.JsonContentParser", rig.Object{"rules": []rig.Object{{"rule": tokens}}})
	return rig.Listener{Filters: []rig.Object{
		rig.Filter("json_to_metadata", "JsonToMetadata", rig.Object{
			"request_rules":  rig.Object{"rules": []rig.Object{rule("model", "STRING", "model")}},
			"response_rules": rig.Object{"rules": []rig.Object{tokens}},
		}),
		rig.Filter("sse_to_metadata", "SseToMetadata", rig.Object{
			"response_rules": rig.Object{"content_parser": rig.Object{"name": "json", "typed_config": parser}},
		}),
		rateLimitFilter(),
	}}, p.startService()
}

// The protocol manager writes typed metadata, which the rate limit filter cannot read.
const (
	copyModel = `function envoy_on_request(handle)
  local stream = handle:streamInfo()
  stream:dynamicMetadata():set("llm", "model", stream:dynamicTypedMetadata("envoy.ai.request_info").model)
end`
	copyUsage = `function envoy_on_response(handle)
  handle:trailers() -- waits for the end of the answer
  local stream = handle:streamInfo()
  local total = (stream:dynamicTypedMetadata("envoy.ai.token_usage") or {}).total_tokens
  if total then stream:dynamicMetadata():set("llm", "tokens", total.value) end
end`
)

func protocolManagerPeer(p *proxy) (rig.Listener, error) {
	const name = "ai_protocol_manager"
	lua := func(source string) rig.Object {
		return rig.Filter("lua", "Lua", rig.Object{"default_source_code": rig.Object{"inline_string": source}})
	}
	manager := rig.Filter(name, "AiProtocolManager", rig.Object{
		"filters":           []rig.Object{{"name": "info", "typed_config": rig.Typed("http.ai_filters.request_info.v3.RequestInfo", nil)}},
		"request_handling":  rig.Object{"reserialize_body": "DISABLE"},
		"response_handling": rig.Object{"token_usage": rig.Object{"usage_signal": "SYNTHESIZE_TRAILERS"}},
	})
	perRoute := rig.Filter(name, "AiProtocolManagerPerRoute", rig.Object{"request": rig.Object{"llm_protocol": "OPENAI_CHAT_COMPLETIONS"}})
	return rig.Listener{
		Filters: []rig.Object{lua(copyUsage), manager, lua(copyModel), rateLimitFilter()},
		Route:   rig.Object{"typed_per_filter_config": rig.Object{name: perRoute["typed_config"]}},
	}, p.startService()
}

// rateLimitFilter checks the bucket on the way in, and charges it when the stream is done.
func rateLimitFilter() rig.Object {
	descriptor := []rig.Object{
		{"request_headers": rig.Object{"header_name": "authorization", "descriptor_key": "key"}},
		{"metadata": rig.Object{"descriptor_key": "model", "metadata_key": rig.Object{"key": namespace, "path": []rig.Object{{"key": "model"}}}}},
	}
	return rig.Filter("ratelimit", "RateLimit", rig.Object{
		"domain": namespace, "timeout": "5s", "failure_mode_deny": true,
		"rate_limit_service": rig.Object{"transport_api_version": "V3", "grpc_service": rig.Object{"envoy_grpc": rig.Object{"cluster_name": "service"}}},
		"rate_limits": []rig.Object{
			{"actions": descriptor, "hits_addend": rig.Object{"number": 0}},
			{"actions": descriptor, "hits_addend": rig.Object{"format": "%DYNAMIC_METADATA(" + namespace + ":tokens)%"}, "apply_on_stream_done": true},
		},
	})
}

// startService starts Redis and envoyproxy/ratelimit, both on loopback, with no logging or statistics.
func (p *proxy) startService() error {
	redis, redisErr := rig.FreePort()
	grpc, grpcErr := rig.FreePort()
	if err := errors.Join(redisErr, grpcErr); err != nil {
		return err
	}
	p.redis, p.clusters = rig.Loopback(redis), append(p.clusters, rig.Cluster("service", grpc, true))
	if err := p.startHelper(exec.Command(tool("redis-server"), "--bind", "127.0.0.1", "--port", strconv.Itoa(redis), "--save", ""), redis); err != nil {
		return err
	}

	rules := filepath.Join(p.dir, "rules", "config")
	perModel := rig.Object{"key": "model", "rate_limit": rig.Object{"unit": "day", "requests_per_unit": 4_000_000_000}}
	limits := rig.Object{"domain": namespace, "descriptors": []rig.Object{{"key": "key", "descriptors": []rig.Object{perModel}}}}
	if err := os.MkdirAll(rules, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(rules, "limits.yaml"), []byte(rig.JSON(limits)), 0o600); err != nil {
		return err
	}
	service := exec.Command(rig.Path(".tools", "bin", "service_cmd"))
	service.Env = []string{
		"HOST=127.0.0.1", "GRPC_HOST=127.0.0.1", "DEBUG_HOST=127.0.0.1",
		fmt.Sprint("GRPC_PORT=", grpc), "PORT=0", "DEBUG_PORT=0",
		"USE_STATSD=false", "DISABLE_STATS=true", "REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + p.redis,
		"RUNTIME_ROOT=" + p.dir, "RUNTIME_SUBDIRECTORY=rules", "RUNTIME_WATCH_ROOT=false",
	}
	return p.startHelper(service, grpc)
}

// chargedTokens returns the sum of the service's counters.
func (p *proxy) chargedTokens() (int, error) {
	conn, err := net.DialTimeout("tcp", p.redis, time.Minute)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	const sum = `local n = 0 for _, key in ipairs(redis.call('keys', '*')) do n = n + redis.call('get', key) end return n`
	fmt.Fprintf(conn, "EVAL %q 0\r\n", sum)
	var n int
	_, err = fmt.Fscanf(bufio.NewReader(conn), ":%d", &n)
	return n, err
}
