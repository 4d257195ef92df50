package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/llmlimit/llmlimit/e2e/pooled"
	"github.com/llmlimit/llmlimit/e2e/rig"
)

// LiteLLM's router_settings. A failure cools a deployment down at once, and the call moves to another.
var (
	commonSettings = rig.Object{
		"routing_strategy": "simple-shuffle", "enable_weighted_failover": true, "enable_pre_call_checks": true, "num_retries": 2, "allowed_fails": 0,
	}
	spillSettings = rig.Object{"cooldown_time": 5, "optional_pre_call_checks": []string{"enforce_model_rate_limits"}}
	// A longer cooldown would meet fewer refusals, and miss the goal of a return within 15 s.
	outageSettings       = rig.Object{"cooldown_time": 10}
	conversationSettings = rig.Object{"optional_pre_call_checks": []string{"responses_api_deployment_check", "session_affinity", "prompt_caching"}}
)

// sessionHeader is what session_affinity goes by. Without it, or cache_control, LiteLLM cannot keep a resent prompt at one account.
func sessionHeader(conversation int) map[string]string {
	return map[string]string{"x-litellm-session-id": fmt.Sprintf("conversation-%08d", conversation)}
}

func liteLLMConfig(router rig.Object, accounts pooled.Accounts) rig.Object {
	models := []rig.Object{{"model_name": "warm-up", "litellm_params": rig.Object{
		"model": "openai/" + pooled.Model, "api_base": "http://" + rig.Loopback(accounts[0].Port()), "api_key": "unused", "mock_response": "Hello",
	}}}
	for _, a := range accounts {
		params := rig.Object{
			"model": "openai/" + pooled.Model, "api_base": "http://" + rig.Loopback(a.Port()) + "/v1", "api_key": rig.VendorKey(a.Name),
			"order": a.Tier, "max_retries": 0,
		}
		if a.RPM > 0 {
			params["rpm"] = a.RPM
		}
		models = append(models, rig.Object{"model_name": pooled.Model, "litellm_params": params, "model_info": rig.Object{"id": a.Name}})
	}
	return rig.Object{
		"model_list": models, "router_settings": router,
		"general_settings": rig.Object{"master_key": rig.TeamKey}, "litellm_settings": rig.Object{"telemetry": false},
	}
}

// offline is a process's whole environment. It has no credential, and turns off all that LiteLLM would fetch.
func offline(home string) []string {
	env := []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true", "LITELLM_MODE=PRODUCTION", "LITELLM_LOG=ERROR"}
	for _, name := range []string{"MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"} {
		env = append(env, "LITELLM_LOCAL_"+name+"=True")
	}
	return append(env, "HF_HUB_OFFLINE=1", "OTEL_SDK_DISABLED=true")
}

// listen runs a program that takes --port, and waits until it listens.
func (d *deployment) listen(program string, args ...string) (port int, err error) {
	port, err = rig.FreePort()
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(program, append(args, "--port", strconv.Itoa(port))...)
	cmd.Dir, cmd.Env = d.dir, offline(d.dir)
	process, err := rig.Run(cmd, d.dir)
	if err != nil {
		return 0, err
	}
	d.processes = append(d.processes, process)
	return port, process.AwaitPort(port)
}

// startLiteLLM gives replicas a Redis to share.
func startLiteLLM(d *deployment, r run, accounts pooled.Accounts) error {
	router := rig.With(commonSettings, r.router)
	if r.replicas > 1 {
		port, err := d.listen("redis-server", "--bind", "127.0.0.1", "--save", "")
		if err != nil {
			return err
		}
		router["redis_host"], router["redis_port"] = "127.0.0.1", port
	}
	file := filepath.Join(d.dir, "litellm.yaml")
	if err := os.WriteFile(file, []byte(rig.JSON(liteLLMConfig(router, accounts))), 0o600); err != nil {
		return err
	}
	for range r.replicas {
		port, err := d.listen("litellm", "--config", file, "--host", "127.0.0.1")
		if err != nil {
			return err
		}
		url := "http://" + rig.Loopback(port)
		warmUp(url)
		d.urls = append(d.urls, url)
	}
	return nil
}

// warmUp keeps the imports of LiteLLM's first call out of its figures. A mock response reaches no account.
func warmUp(url string) {
	rig.Send(url, rig.Request{Host: "127.0.0.1", Key: rig.TeamKey, Body: rig.JSON(rig.Object{
		"model": "warm-up", "messages": []rig.Object{{"role": "user", "content": "Hello"}},
	})})
}
