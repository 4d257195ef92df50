// Package sdk makes calls with real, unmodified SDKs, through one small driver for
// each language. It must not import any part of the filter.
//
// A driver reads a line of JSON that lists the calls, builds its clients, prints
// "ready", waits for another line, makes the calls, and prints their outcomes as JSON.
package sdk

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// Name is a language and an SDK.
type Name string

// The SDKs, each with its default retries.
const (
	PythonOpenAI    Name = "python/openai"
	PythonAnthropic Name = "python/anthropic"
	PythonGroq      Name = "python/groq"
	PythonGoogle    Name = "python/google-genai"
	PythonMistral   Name = "python/mistralai"
	PythonBoto3     Name = "python/boto3"
	NodeOpenAI      Name = "node/openai"
	NodeAnthropic   Name = "node/anthropic"
	NodeVercel      Name = "node/ai"
	NodeLangChain   Name = "node/langchain"
	GoOpenAI        Name = "go/openai"
	GoAnthropic     Name = "go/anthropic"
)

// Language returns "python", "node" or "go".
func (n Name) Language() string {
	language, _, _ := strings.Cut(string(n), "/")
	return language
}

// Call is one call, retries included.
type Call struct {
	SDK Name `json:"sdk"`
	// URL is the proxy's, with no path.
	URL       string `json:"url"`
	Key       string `json:"key"`
	Model     string `json:"model"`
	Prompt    string `json:"prompt"`
	MaxTokens int64  `json:"max_tokens"`
	Stream    bool   `json:"stream"`
	// At is when to make the call, in seconds from the start.
	At float64 `json:"at"`
	// Members are added to the body, and NoRetries turns retries off. Only the Go SDKs heed these.
	Members   map[string]string `json:"-"`
	NoRetries bool              `json:"-"`
}

// Outcome is how a call ended.
type Outcome struct {
	Text string `json:"text"`
	// Error is the type of the SDK's error, or "" on success. Status is 0 if it has none.
	Error   string `json:"error"`
	Status  int    `json:"status"`
	Message string `json:"message"`
	// Ended is in seconds from the start.
	Ended float64 `json:"ended"`
}

// Run makes calls that are all in one language, each at its time, and returns their
// outcomes in the same order. If onStart is not nil, it is called as the clock starts.
func Run(ctx context.Context, calls []Call, onStart func()) ([]Outcome, error) {
	if onStart == nil {
		onStart = func() {}
	}
	switch calls[0].SDK.Language() {
	case "python":
		return drive(exec.CommandContext(ctx, rig.Path(".tools", "python", "bin", "python"), rig.Path("e2e", "sdk", "python", "driver.py")), calls, onStart)
	case "node":
		return drive(exec.CommandContext(ctx, "node", rig.Path(".tools", "node", "driver.js")), calls, onStart)
	}
	return runGo(ctx, calls, onStart)
}

func drive(cmd *exec.Cmd, calls []Call, onStart func()) ([]Outcome, error) {
	// No real credential, profile, proxy or tracing endpoint may reach an SDK.
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "OTEL_SDK_DISABLED=true", "LANGSMITH_TRACING=false",
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w (`make e2e` installs the SDKs)", err)
	}
	out := bufio.NewReader(pipe)
	fmt.Fprintln(in, rig.JSON(calls))
	if line, _ := out.ReadString('\n'); line == "ready\n" {
		onStart()
		fmt.Fprintln(in, "start")
	}
	in.Close()
	var outcomes []Outcome
	if err := errors.Join(json.NewDecoder(out).Decode(&outcomes), cmd.Wait()); err != nil {
		return nil, fmt.Errorf("the %s driver failed: %w\n%s", calls[0].SDK.Language(), err, &stderr)
	}
	return outcomes, nil
}
