package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/setup"
	"github.com/llmlimit/llmlimit/policy"
)

func newKeyCommand() *cobra.Command {
	var generate bool
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Print the digest that names an API key in a configuration, or a new team key",
		Long: `Reads one credential on standard input and prints its digest, for use under
overrides, shares and match. For AWS, give the access key id.

With --new it makes a team key for pools. Give the key to the team, and paste the
last line under keys. The key is stored nowhere, and cannot be shown again.`,
		Example: `  printenv OPENAI_API_KEY | llmlimit key
  llmlimit key --new`,
		Args: func(_ *cobra.Command, args []string) error {
			// cobra.NoArgs would print the argument.
			if len(args) > 0 && generate {
				return errors.New("--new takes no argument: write the team's name after the digest, under keys")
			}
			if len(args) > 0 {
				return errors.New("give the credential on standard input: arguments stay in the shell's history")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if generate {
				return printTeamKey(cmd.OutOrStdout())
			}
			if isTerminal(cmd.InOrStdin()) {
				return errors.New("pipe the credential in, as in: printenv OPENAI_API_KEY | llmlimit key")
			}
			digest, err := interruptible(cmd.Context(), func() (string, error) { return setup.KeyDigest(cmd.InOrStdin()) })
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), digest)
			return err
		},
	}
	cmd.Flags().BoolVar(&generate, "new", false, "print a new team key and its digest")
	return cmd
}

// printTeamKey puts the key alone on the first line, for scripts.
func printTeamKey(out io.Writer) error {
	key := document.TeamKeyPrefix + rand.Text() + rand.Text()
	_, err := fmt.Fprintf(out, "%s\n\nkeys:\n  %q: my-team\n", key, policy.Digest(key))
	return err
}
