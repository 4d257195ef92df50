package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func newConfigCommand() *cobra.Command {
	var src sources
	cmd := &cobra.Command{
		Use:   "config [FILE]",
		Short: "Check a configuration and a policy, and print the plugin configuration",
		Long: `Checks FILE (YAML or JSON; - for standard input) as the filter does on loading,
and prints it as JSON for Envoy or a WasmPlugin. With --policy, the output also
holds the compiled Rego. The same input always gives the same bytes.

docs/configuration.md describes every setting.`,
		Example: `  llmlimit config limits.yaml
  llmlimit config limits.yaml --policy policy/ > plugin.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if cmd.Flags().Changed("config") {
					return errors.New("give the file as an argument or with --config, not both")
				}
				if err := cmd.Flags().Set("config", args[0]); err != nil {
					return err
				}
			}
			loaded, err := src.load(cmd)
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(loaded.JSON)
			return err
		},
	}
	src.addFlags(cmd)
	return cmd
}
