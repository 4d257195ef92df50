package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/override"
)

type overrideFlags struct {
	sources
	duration, until string
	remove          bool
}

func newOverrideCommand() *cobra.Command {
	var flags overrideFlags
	cmd := &cobra.Command{
		Use:   "override --config FILE LIMIT TENANT METER=FIGURE... (--for DURATION | --until TIME)",
		Short: "Give a tenant other figures for a while, in the configuration file",
		Long: `Adds an override that expires to a limit in FILE, and changes nothing else there.
TENANT is a tenant's name or a key's digest. METER is one that the limit has, such
as tpm, concurrency, budget/day or images/1h. A figure of 0 refuses every call.

The new figures win over the tenant's earlier ones. Its other meters stay as they
were, its lasting override stays, and its expired ones are removed.

A running "llmlimit serve" picks the file up by itself. For Envoy or Istio, make
the manifest and apply it again. The override then ends with no further step.`,
		Example: `  llmlimit override --config limits.yaml per-team search tpm=800k --for 2h
  llmlimit override --config limits.yaml per-team search budget/day=200 --until 2027-01-31T18:00Z
  llmlimit override --config limits.yaml per-team search --remove`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmptyFlags(cmd); err != nil {
				return err
			}
			request, err := flags.request(args)
			if err != nil {
				return err
			}
			result, err := override.Apply(request)
			if err != nil {
				return err
			}
			next := "`llmlimit serve` picks the file up by itself; for Envoy or Istio, make the manifest and apply it again."
			if !result.Changed {
				next = "The file needed no change."
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%v. %s\n", result, next)
			return err
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().Lookup("config").Usage = "configuration `FILE` to edit, in YAML or JSON"
	cmd.Flags().StringVar(&flags.duration, "for", "", "how long the figures hold, as a `DURATION` such as 90m, 2h or 1d")
	cmd.Flags().StringVar(&flags.until, "until", "", "the `TIME` at which they end, with its zone, such as 2027-01-31T18:00Z")
	cmd.Flags().BoolVar(&flags.remove, "remove", false, "remove the tenant's overrides that expire")
	return cmd
}

func (f *overrideFlags) request(args []string) (r override.Request, err error) {
	r = override.Request{ConfigFile: f.ConfigFile, PolicyDir: f.PolicyDir, Limit: args[0], Tenant: args[1], Figures: args[2:], Now: time.Now()}
	switch {
	case f.ConfigFile == "" || f.ConfigFile == "-":
		return r, errors.New("give the file to edit with --config")
	case f.remove && (len(r.Figures) > 0 || f.duration != "" || f.until != ""):
		return r, errors.New("--remove takes a limit and a tenant, with no figures and no time")
	case f.remove:
		return r, nil
	case len(r.Figures) == 0:
		return r, errors.New("give a limit, a tenant and a figure such as tpm=800k, or --remove")
	case (f.duration == "") == (f.until == ""):
		return r, errors.New("say when the override ends, with either --for or --until")
	case f.until != "":
		r.Until, err = override.ParseTime(f.until)
		return r, err
	}
	duration, err := document.ParseDuration(f.duration)
	if err != nil {
		return r, fmt.Errorf("--for: %s %w", document.Quote(f.duration), err)
	}
	r.Until = r.Now.Add(duration)
	return r, nil
}
