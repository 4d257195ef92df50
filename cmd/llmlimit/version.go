package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/llmlimit/llmlimit/internal/module"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Long: `Prints the release and, after the plus, a digest of the filter's source. The module
reports the same text in llmlimit_info.`,
		Example: `  llmlimit version`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "llmlimit %s (%s, %s/%s)\n", module.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
