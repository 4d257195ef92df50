package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/llmlimit/llmlimit/internal/console"
)

// refuseEmptyFlags keeps an unset shell variable from standing for a default, such as every pod or no limits.
// It checks the named flags, or all if none is named.
func refuseEmptyFlags(cmd *cobra.Command, names ...string) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if value := f.Value.String(); (value == "" || value == "[]") && (names == nil || slices.Contains(names, f.Name)) {
			err = errors.Join(err, fmt.Errorf("--%s was given an empty value", f.Name))
		}
	})
	return err
}

// oneFile is cobra.ExactArgs(1), with advice in place of a count.
func oneFile(advice string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return errors.New(advice)
		}
		return nil
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// announceProgress returns a function that explains a pause of some seconds on a first run.
func announceProgress(cmd *cobra.Command) func(string) {
	return func(step string) { cmd.PrintErrf("llmlimit: %s, which is then cached\n", step) }
}

func printJSON(cmd *cobra.Command, value any) error {
	return console.WriteJSON(cmd.OutOrStdout(), value, "  ")
}

func warn(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		cmd.PrintErrln("llmlimit: warning:", warning)
	}
}

// interruptible lets Ctrl-C end a command that is waiting for standard input.
func interruptible[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, errors.New("interrupted")
	}
}
