package main

import (
	"fmt"
	"testing"

	"github.com/llmlimit/llmlimit/internal/sdk"
)

func TestEverySDKWorksInEveryCommand(t *testing.T) {
	var steps, callers string
	for i, name := range append(sdk.Names(), "OpenAI_Python/2.51") {
		steps += fmt.Sprintf("- {request: {sdk: %s}, expect: {status: 200}}\n", name)
		callers += fmt.Sprintf("- {name: g%d, sdk: %s, burst: 1, retries: 1}\n", i, name)
		if _, _, err := runCommand(t, "HTTP/2 429\n\n", "explain", "-", "--sdk", name); err != nil {
			t.Errorf("explain --sdk %s: %v", name, err)
		}
	}
	for command, file := range map[string]string{"test": "steps:\n" + steps, "simulate": "provider: {faults: {wait: 1s}}\ncallers:\n" + callers} {
		if out, _, err := runCommand(t, file, command, "-"); err != nil {
			t.Errorf("%s: %v\n%s", command, err, out)
		}
	}
}
