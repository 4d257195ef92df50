package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/internal/pricelist"
)

func newPricesCommand() *cobra.Command {
	var providers []string
	cmd := &cobra.Command{
		Use:   "prices FILE",
		Short: "Turn LiteLLM's public price list into a prices section",
		Long: `Reads FILE, which is model_prices_and_context_window.json from
https://github.com/BerriAI/litellm (- for standard input), and prints a prices
section as YAML. llmlimit has no prices of its own, as they would go stale.

Name the providers that you use with --provider. The whole list has thousands of
models, which each of a proxy's workers must load and keep.

A model's base price is its vendor's, and also holds through a gateway. What
others ask for it is under providers or hosts. A model with no usable price is
left out, not made free. Standard error says what was left out, and why.`,
		Example: `  llmlimit prices model_prices_and_context_window.json --provider openai,anthropic >> limits.yaml
  llmlimit prices model_prices_and_context_window.json --provider azure | llmlimit config -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmptyFlags(cmd, "provider"); err != nil {
				return err
			}
			text, err := interruptible(cmd.Context(), func() ([]byte, error) {
				return textfile.Read(args[0], cmd.InOrStdin(), pricelist.MaxSize)
			})
			if err != nil {
				return fmt.Errorf("reading the price list: %w", err)
			}
			section, err := pricelist.Convert(text, providers)
			if err != nil {
				return fmt.Errorf("%s: %w", textfile.DisplayName(args[0]), err)
			}
			printRemarks(cmd, "entries left out", section.LeftOut)
			printRemarks(cmd, "entries kept, where a bill can differ", section.Inexact)
			if section.Models == 0 {
				return errors.New("no model has a usable price")
			}
			cmd.PrintErrf("llmlimit: models with a price: %d\n", section.Models)
			// The file that this is appended to may lack its final newline.
			_, err = io.WriteString(cmd.OutOrStdout(), "\n"+section.YAML)
			return err
		},
	}
	cmd.Flags().StringSliceVar(&providers, "provider", nil, "keep only these `NAMES`, llmlimit's or LiteLLM's; repeat it, or use commas")
	return cmd
}

func printRemarks(cmd *cobra.Command, heading string, remarks pricelist.Remarks) {
	if len(remarks) > 0 {
		cmd.PrintErrf("llmlimit: %s:\n%s\n", heading, strings.Join(remarks.Lines(), "\n"))
	}
}
