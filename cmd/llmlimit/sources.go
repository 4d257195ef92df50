package main

import (
	"github.com/spf13/cobra"

	"github.com/llmlimit/llmlimit/internal/setup"
)

// sources are the flags of every command that uses a policy.
type sources struct{ setup.Sources }

func (s *sources) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.ConfigFile, "config", "c", "", "configuration `FILE`, in YAML or JSON (- for standard input)")
	cmd.Flags().StringVarP(&s.PolicyDir, "policy", "p", "", "`DIR` of Rego and data files that add to or replace the built-in ones")
	// These fail only for a flag that does not exist.
	_ = cmd.MarkFlagFilename("config", "yaml", "yml", "json")
	_ = cmd.MarkFlagDirname("policy")
}

// load also says on standard error what may be a surprise, such as a built-in file being replaced.
func (s *sources) load(cmd *cobra.Command) (*setup.Loaded, error) {
	if err := refuseEmptyFlags(cmd, "config", "policy"); err != nil {
		return nil, err
	}
	s.Stdin = cmd.InOrStdin()
	loaded, err := interruptible(cmd.Context(), func() (*setup.Loaded, error) { return setup.Load(s.Sources) })
	if err != nil {
		return nil, err
	}
	if s.ConfigFile != "" && string(loaded.JSON) == "{}\n" {
		cmd.PrintErrln("llmlimit: the configuration is empty, so the defaults apply and there are no limits")
	}
	if loaded.Policy == nil {
		return loaded, nil
	}
	for _, name := range loaded.Policy.Replaced {
		cmd.PrintErrf("llmlimit: %s replaces the built-in file of that name\n", name)
	}
	warn(cmd, loaded.Warnings)
	if loaded.Config.Plan == nil {
		cmd.PrintErrf("llmlimit: %s changes nothing in the built-in policy\n", s.PolicyDir)
	}
	return loaded, nil
}
