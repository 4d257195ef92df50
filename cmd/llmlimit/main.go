// Command llmlimit checks configurations and policies, and runs the filter without Envoy.
//
// It holds flags and printing only: the logic is in packages that can be tested alone.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/llmlimit/llmlimit/internal/module"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop, and a second one ends the process.
	context.AfterFunc(ctx, stop)
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "llmlimit:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "llmlimit",
		Short: "Rate limits and retry hints for LLM APIs, as an Envoy filter",
		Long: `llmlimit is a proxy-wasm filter for LLM APIs. It tells a throttle from a spent
quota, steers each SDK's retries, paces callers to the provider's limits and
enforces limits of your own.

This tool prepares the filter's configuration, and runs the filter without Envoy.`,
		Example: `  # Run the filter in front of a provider
  llmlimit serve --listen 127.0.0.1:10000 --upstream https://api.openai.com

  # Check a configuration and a policy, and print what Envoy or Istio needs
  llmlimit config limits.yaml --policy policy/

  # Try it in an Istio mesh, where it counts but changes no call
  image=$(llmlimit image --push registry.example.com/llmlimit)
  llmlimit manifest istio --image "$image" --tls api.openai.com --shadow | kubectl apply -f -

  # Complete commands and flags in this shell
  source <(llmlimit completion bash)`,
		Version:       module.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,

		PersistentPreRunE: refuseRepeatedFlags,
	}
	root.SetVersionTemplate("llmlimit {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		newConfigCommand(), newExplainCommand(), newImageCommand(), newInitCommand(), newKeyCommand(), newManifestCommand(),
		newModuleCommand(), newOverrideCommand(), newPricesCommand(), newSchemaCommand(), newServeCommand(),
		newSimulateCommand(), newStatusCommand(), newTestCommand(), newVersionCommand(),
	)
	countSingleFlags(root)
	return root
}
